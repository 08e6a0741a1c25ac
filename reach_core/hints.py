"""Tell waiting readers, in any process, to look at the database again.

A hint carries no data and may be lost, so a reader also looks on a slow timer. Each process has one channel in the
channel layer, and fans the hints out to its own readers.
"""

import asyncio
import contextlib
import contextvars
import time
import uuid
from collections.abc import Iterable
from typing import Any, Self

from channels.layers import get_channel_layer
from django.db import transaction
from redis import RedisError

from reach_core import runtime
from reach_core.batching import Batcher

_GROUP = "hints"
_SENDER = uuid.uuid4().hex
_watches: dict[str, set["Watch"]] = {}
_subscription: asyncio.Task[None] | None = None


def send(topics: Iterable[str]) -> None:
    """Send once the current transaction commits, or now if there is none."""
    if unique := set(topics):
        transaction.on_commit(lambda: runtime.loop().call_soon_threadsafe(_spread, unique), robust=True)


def _spread(topics: set[str]) -> None:
    wake(topics)
    _publishing.submit(topics)


async def _publish(hints: list[set[str]]) -> list[None]:
    with contextlib.suppress(RedisError, OSError):
        await _layer().group_send(_GROUP, {"type": "hint", "sender": _SENDER, "topics": list(set().union(*hints))})
    return [None] * len(hints)


_publishing = Batcher(_publish, max_items=10_000)


def _layer() -> Any:
    return get_channel_layer()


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
    """The layer subscribes again by itself after Redis has been away."""
    while True:
        try:
            await _layer().group_add(_GROUP, channel := await _layer().new_channel())
            break
        except (RedisError, OSError):
            await asyncio.sleep(1)
    wake()  # Anything may have happened while nobody listened.
    while True:
        if (hint := await _layer().receive(channel))["sender"] != _SENDER:
            wake(hint["topics"])


@runtime.on_close
async def _close() -> None:
    global _subscription
    if _subscription is not None:
        _subscription.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await _subscription
        _subscription = None
    await _layer().flush()
