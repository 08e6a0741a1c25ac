"""Whether a browser's Origin header names a site that is allowed."""

import re
from collections.abc import Iterable


def is_among(origin: str, allowed: Iterable[str]) -> bool:
    return _as_sent(origin) in map(_as_sent, allowed)


def _as_sent(url: str) -> str:
    """As a browser sends it: lower case, with no path and no default port."""
    origin = "/".join(url.strip().lower().split("/")[:3])
    return re.sub(r"^(http://.*):80$|^(https://.*):443$", r"\1\2", origin)
