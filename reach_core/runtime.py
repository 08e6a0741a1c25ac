"""The one event loop of this process, and the work that runs on it in the background.

Connections and batches belong to a loop, so all of the server's async code runs on this one. In a web
process it is uvicorn's. Anywhere else it is started, on a thread, at first use.
"""

import asyncio
import contextlib
import contextvars
import gc
import logging
import sys
import threading
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

import uvloop

T = TypeVar("T")
logger = logging.getLogger(__name__)

# Set when the process has been asked to stop: waits return early and jobs claim nothing new.
stopping = threading.Event()
LAST_WORDS = 2  # Seconds in which work that was cut off may record that.

_loop: asyncio.AbstractEventLoop | None = None
_loop_lock = threading.Lock()
_background: set[asyncio.Task[Any]] = set()
_starters: list[Callable[[], Awaitable[None]]] = []
_closers: list[Callable[[], Awaitable[None]]] = []


def on_start(starter: Callable[[], Awaitable[None]]) -> Callable[[], Awaitable[None]]:
    """Register a function that a web process awaits before it serves."""
    _starters.append(starter)
    return starter


async def start() -> None:
    """Adopt the running loop."""
    global _loop
    _loop = asyncio.get_running_loop()
    for starter in _starters:
        await starter()


def tune_interpreter() -> None:
    """Call once all is imported. The collector would walk those objects, and each large reply, over and over."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(10_000, 1, 1)  # Collections are rare, so older garbage must not sit out many of them.
    sys.setswitchinterval(0.0005)  # Else a database thread keeps requests waiting 5 ms at a time.


def loop() -> asyncio.AbstractEventLoop:
    global _loop
    with _loop_lock:
        if _loop is None:
            _loop = uvloop.new_event_loop()
            threading.Thread(target=_loop.run_forever, name="reach-loop", daemon=True).start()
        return _loop


def run(work: Coroutine[Any, Any, T]) -> T:
    """Run async code from a view, a command or a job. Never call it inside a transaction."""
    return asyncio.run_coroutine_threadsafe(work, loop()).result()


def spawn(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Start work that outlives its caller. Shutdown waits for it, and a failure is logged."""
    task = asyncio.get_running_loop().create_task(work, context=contextvars.Context())
    _background.add(task)
    task.add_done_callback(_finished)
    return task


def _finished(task: asyncio.Task[Any]) -> None:
    _background.discard(task)
    if not task.cancelled() and (error := task.exception()):
        logger.error("Background work failed", exc_info=error)


async def settle(seconds: float = 20) -> None:
    """Wait for the background work, and cancel what is left after `seconds`."""
    for limit in (seconds, LAST_WORDS):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(limit):
                while _background:
                    await asyncio.wait(_background)
        for task in _background:
            task.cancel()


def on_close(closer: Callable[[], Awaitable[None]]) -> Callable[[], Awaitable[None]]:
    """Register a function that releases connections once the background work has ended."""
    _closers.append(closer)
    return closer


async def close(seconds: float = 15) -> None:
    await settle(seconds)
    for closer in reversed(_closers):
        await closer()
