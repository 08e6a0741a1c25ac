"""W3C trace context."""

import random
import re

_TRACEPARENT = re.compile(r"(?!ff)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}(?:-|\Z)")


def trace_id_from(header: str) -> str:
    """The trace that a `traceparent` header names, or a new one."""
    if header and (match := _TRACEPARENT.match(header)):
        return match[1]
    return f"{random.getrandbits(128):032x}"


def traceparent(trace_id: str, span: object) -> str:
    """The header for a request made by `span`: the id of a task, call or delivery, whose random end names it."""
    return f"00-{trace_id}-{str(span).replace('-', '')[-16:]}-01"
