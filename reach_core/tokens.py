"""Token counts in o200k_base. The vocabulary comes with the library, so nothing is downloaded."""

import asyncio
import importlib.util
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
            _count = _counter()
        return _count


def _counter() -> Callable[[bytes], int]:
    """One of two libraries is installed, whichever has a wheel for this Python."""
    if importlib.util.find_spec("quicktok"):
        import quicktok

        return quicktok.get_encoding("o200k_base").count
    from bpe_openai import _bindings  # Its public class cannot count, and refuses long texts.

    count_text = _bindings.tokenizer_for_encoding("o200k_base").count
    return lambda text: count_text(text.decode(errors="replace"))


@runtime.on_start
async def _preload() -> None:
    runtime.spawn(asyncio.to_thread(_load))


def count(text: str | bytes) -> int:
    """Bytes are UTF-8. The first call loads the vocabulary."""
    return (_count or _load())(text.encode(errors="replace") if isinstance(text, str) else text)
