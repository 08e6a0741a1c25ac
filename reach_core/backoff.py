"""How long to wait before trying again."""

import random
import time
from email.utils import mktime_tz, parsedate_tz


def jittered(seconds: float) -> float:
    """Up to a quarter later, so that things that failed together do not come back together."""
    return seconds * random.uniform(1, 1.25)


def retry_after(header: str | None) -> float | None:
    """The seconds that a Retry-After header asks for, given as a number or as a date."""
    text = (header or "").strip()
    if text.isascii() and text.isdigit():
        return float(text[:12])
    moment = parsedate_tz(text[:64])
    return max(0, mktime_tz(moment) - time.time()) if moment and 0 < moment[0] <= 9999 else None
