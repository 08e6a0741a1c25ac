"""Token counts that read no more of a long text than a budget needs."""

from typing import Any

from reach_core import jsonio
from reach_core.tokens import count as count_tokens

_SAMPLES = 8
_EDGE_TOKENS = 8  # The most that cutting a sample out of its context is taken to add.


def measure(text: bytes, limit: int) -> int:
    """The exact count, or an estimate above `limit` once samples of a long text hold more than that."""
    size = max(limit * 4 // _SAMPLES + 100, 200)
    while size * _SAMPLES * 2 < len(text):
        stride = len(text) // _SAMPLES
        seen = sum(
            count_tokens(text[start : start + size].decode(errors="ignore"))
            for start in range(0, stride * _SAMPLES, stride)
        )
        if seen > limit + _SAMPLES * _EDGE_TOKENS:
            return seen * stride // size
        size *= 2
    return count_tokens(text)


def cost(value: Any, limit: int) -> int:
    """`measure` of a value as compact JSON."""
    return measure(jsonio.dumps(value), limit)


def longest_prefix(text: str, room: int) -> str:
    """About as much of the start of `text` as takes `room` tokens as a JSON string, and never more."""
    prefix = text[: max(room, 0) * 5]
    used = count_tokens(jsonio.dumps(prefix))
    while used < room * 0.8 and len(prefix) < len(text):
        prefix = text[: len(prefix) * room // used + 1]
        used = count_tokens(jsonio.dumps(prefix))
    while used > room and prefix:
        prefix = prefix[: max(len(prefix) * room * 49 // (used * 50), 0)]
        used = count_tokens(jsonio.dumps(prefix))
    return prefix
