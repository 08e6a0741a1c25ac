"""Every operation is written once, as a coroutine. This makes its blocking form."""

import asyncio
import contextlib
import functools
import os
import threading
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

Inner = TypeVar("Inner")
T = TypeVar("T")
P = ParamSpec("P")

_starting = threading.Lock()


@functools.cache
def _loop_of(process: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="reach-sdk", daemon=True).start()
    return loop


def background_loop() -> asyncio.AbstractEventLoop:
    """A loop in a thread of its own. Threads do not survive a fork, so each process has one."""
    with _starting:
        return _loop_of(os.getpid())


class Blocking(Generic[Inner]):
    """The blocking face of an async object."""

    _inner: Inner

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(work, background_loop())
        try:
            return future.result()
        finally:
            future.cancel()  # After Ctrl-C, the request must not go on being retried.


def blocking(
    method: Callable[Concatenate[Inner, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Blocking[Inner], P], T]:
    @functools.wraps(method)
    def call(self: Blocking[Inner], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._run(method(self._inner, *args, **kwargs))

    return call


def blocking_iterator(
    method: Callable[Concatenate[Inner, P], AsyncGenerator[T, None]],
) -> Callable[Concatenate[Blocking[Inner], P], Iterator[T]]:
    @functools.wraps(method)
    def iterate(self: Blocking[Inner], /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        # The loop closes a generator that is dropped half way.
        items = method(self._inner, *args, **kwargs)

        async def step() -> T:
            return await anext(items)

        with contextlib.suppress(StopAsyncIteration):
            while True:
                yield self._run(step())

    return iterate
