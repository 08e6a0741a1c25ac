"""Tell waiting readers, in any process, to look at the database again.

A hint carries no data and may be lost, so a reader also looks on a slow timer. Each process holds one
subscription and fans the hints out itself.
"""

import asyncio
import contextlib
import contextvars
import time
from collections.abc import Iterable
from typing import Self

from django.db import transaction
from redis import RedisError

from reach_core import jsonio, redis, runtime

_CHANNEL = "reach:hints"
_watches: dict[str, set["Watch"]] = {}
_subscription: asyncio.Task[None] | None = None


def send(topics: Iterable[str]) -> None:
    """Send once the current transaction commits, or now if there is none."""
    if unique := list(set(topics)):
        transaction.on_commit(lambda: _publish(unique), robust=True)


def _publish(topics: list[str]) -> None:
    redis.if_reachable(lambda: redis.sync_client().publish(_CHANNEL, jsonio.dumps(topics)))


class Watch:
    """Yields at once, then after each hint or `every` seconds, until `seconds` pass or the process stops.

    with Watch("task:1", seconds=30) as looks:
        async for _ in looks:
            ...
    """

    def __init__(self, *topics: str, seconds: float = float("inf"), every: float = 5) -> None:
        self._topics = set(topics)
        self._ends = time.monotonic() + seconds
        self._every = every
        self._hinted = asyncio.Event()
        self._looked = False

    def __enter__(self) -> Self:
        global _subscription
        if _subscription is None:
            _subscription = asyncio.create_task(_listen(), context=contextvars.Context())
        for topic in self._topics:
            _watches.setdefault(topic, set()).add(self)
        return self

    def __exit__(self, *error: object) -> None:
        for topic in self._topics:
            _watches[topic].discard(self)
            if not _watches[topic]:
                del _watches[topic]

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> None:
        if self._looked:
            left = self._ends - time.monotonic()
            if left <= 0 or runtime.stopping.is_set():
                raise StopAsyncIteration
            timer = asyncio.get_running_loop().call_later(min(left, self._every), self._hinted.set)
            try:
                await self._hinted.wait()
            finally:
                timer.cancel()
        self._looked = True
        self._hinted.clear()


def wake(topics: Iterable[str] | None = None) -> None:
    """Wake this process's watchers of these topics, or all of them."""
    for topic in _watches if topics is None else topics:
        for watch in _watches.get(topic, ()):
            watch._hinted.set()


async def _listen() -> None:
    while True:
        try:
            async with redis.async_client().pubsub() as subscription:
                await subscription.subscribe(_CHANNEL)
                while True:
                    message = await subscription.get_message(timeout=30)
                    if message is None:
                        await subscription.ping()
                    elif message["type"] == "message":
                        wake(jsonio.loads(message["data"]))
                    elif message["type"] == "subscribe":
                        wake()  # Anything may have happened while nobody listened.
        except (RedisError, OSError):
            await asyncio.sleep(0.5)


@runtime.on_close
async def _close() -> None:
    global _subscription
    if _subscription is not None:
        _subscription.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await _subscription
        _subscription = None
