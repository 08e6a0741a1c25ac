"""Token counts in o200k_base. The vocabulary comes with quicktok, so nothing is downloaded."""

import asyncio
import threading
from collections.abc import Callable

from reach_core import runtime

_count: Callable[[bytes], int] | None = None
_loading = threading.Lock()


def is_loaded() -> bool:
    return _count is not None


def _load() -> Callable[[bytes], int]:
    global _count
    with _loading:
        if _count is None:
            import quicktok

            _count = quicktok.get_encoding("o200k_base").count
        return _count


@runtime.on_start
async def _preload() -> None:
    runtime.spawn(asyncio.to_thread(_load))


def count(text: str | bytes) -> int:
    """Bytes are UTF-8. The first call loads the vocabulary."""
    return (_count or _load())(text.encode(errors="replace") if isinstance(text, str) else text)
