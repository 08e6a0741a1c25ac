"""A ceiling on each caller's requests in one second. Every process counts alone, so it costs no round trip."""

import time
from collections import Counter
from collections.abc import Hashable

from django.conf import settings

from reach_core.errors import TooManyRequests

_second = 0
_counts: Counter[Hashable] = Counter()


def count(caller: Hashable) -> None:
    """Runs on the process's one event loop."""
    global _second
    if (now := int(time.time())) != _second:
        _second = now
        _counts.clear()
    _counts[caller] += 1
    if 0 < (limit := settings.REACH_MAX_REQUESTS_PER_S) < _counts[caller]:
        message = f"This caller is over the limit of {limit:,} requests a second."
        raise TooManyRequests(message, code="too_many_requests", retry_after=1)
