"""Let concurrent requests share one round trip or one commit.

Whatever arrives while a batch runs goes into the next one. There is no timer, so a lone item never waits.
"""

import asyncio
import contextlib
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from reach_core import db, runtime
from reach_core.errors import STORE_DOWN

Item = TypeVar("Item")
Result = TypeVar("Result")
logger = logging.getLogger(__name__)

_FULL_BATCH = 400  # Once this many deferred writes wait, they skip the delay, so that a busy process holds few.


class Batcher(Generic[Item, Result]):
    """`flush` returns one outcome per item, in order. An exception among them fails that item alone."""

    def __init__(
        self, flush: Callable[[list[Item]], Awaitable[Sequence[Result | Exception]]], max_items: int = 500
    ) -> None:
        self._flush = flush
        self._max_items = max_items
        self._waiting: list[tuple[Item, asyncio.Future[Result]]] = []
        self._running = False

    def submit(self, item: Item) -> asyncio.Future[Result]:
        """The item is processed even if its caller stops waiting."""
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((item, future))
        if not self._running:
            self._running = True
            runtime.spawn(self._drain())
        return future

    async def _drain(self) -> None:
        try:
            while batch := self._waiting[: self._max_items]:
                del self._waiting[: self._max_items]
                try:
                    outcomes = await self._flush([item for item, _ in batch])
                except Exception as error:
                    outcomes = [error] * len(batch)
                    if isinstance(error, STORE_DOWN):
                        # Those queued behind would each wait out the same timeout.
                        batch, self._waiting = batch + self._waiting, []
                        outcomes = [error] * len(batch)
                for (_, future), outcome in zip(batch, outcomes, strict=True):
                    if future.done():
                        continue
                    if isinstance(outcome, Exception):
                        future.set_exception(outcome)
                    else:
                        future.set_result(outcome)
        finally:
            self._running = False


def shared_commits(
    action: Callable[[list[Item]], Sequence[Result | Exception]], max_items: int = 500
) -> Batcher[Item, Result]:
    """Run a list-shaped action in one transaction per batch.

    If the action raises, the batch is split and run again, so it must leave its items reusable.
    """
    return Batcher(lambda items: db.run(_commit_apart, action, items), max_items)


def shared_reads(
    read: Callable[[list[Item]], Sequence[Result | Exception]], max_items: int = 500
) -> Batcher[Item, Result]:
    """Run a list-shaped read once per batch, outside any transaction."""
    return Batcher(lambda items: db.run(read, items), max_items)


def _commit_apart(
    action: Callable[[list[Item]], Sequence[Result | Exception]], items: list[Item]
) -> Sequence[Result | Exception]:
    try:
        return db.committed(action, items)
    except STORE_DOWN:
        raise
    except Exception as error:
        if len(items) == 1:
            return [error]
    half = len(items) // 2
    outcomes: list[Result | Exception] = []
    for part in (items[:half], items[half:]):
        try:
            outcomes += _commit_apart(action, part)
        except STORE_DOWN as error:
            outcomes += [error] * len(part)
    return outcomes


class WriteBehind(Generic[Item]):
    """Writes that nobody waits for. They land within a second, and before the process exits.

    While the database is down the newest `backlog` items are kept. A commit that loses its connection may have taken
    effect, so its items may be written twice. Those for which `repeatable` is false are dropped instead.
    """

    def __init__(
        self,
        write: Callable[[list[Item]], object],
        delay: float = 0.5,
        backlog: int = 50_000,
        repeatable: Callable[[Item], bool] = lambda item: True,
    ) -> None:
        runtime.on_close(self.flush)
        self._write = write
        self._repeatable = repeatable
        self._turn = asyncio.Lock()
        self._full = asyncio.Event()
        self._delay = delay
        self._items: deque[Item] = deque(maxlen=backlog)
        self._running = False

    def post(self, item: Item) -> None:
        self._items.append(item)
        if len(self._items) == _FULL_BATCH:
            self._full.set()
        self._wake()

    def _wake(self) -> None:
        if not self._running:
            self._running = True
            runtime.spawn(self._drain())

    async def _drain(self) -> None:
        try:
            while self._items:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(self._delay):
                        await self._full.wait()
                self._full.clear()
                await self._flush()
        finally:
            self._running = False

    async def flush(self) -> None:
        """Write what has been posted, for a reader that must see it now."""
        if self._items or self._turn.locked():
            await asyncio.shield(runtime.spawn(self._flush()))  # A reader that hangs up must not take the batch along.

    async def _flush(self) -> None:
        async with self._turn:
            items = list(self._items)
            self._items.clear()
            if items and (unwritten := await db.run(self._commit, items)):
                self._items = deque([*unwritten, *self._items], maxlen=self._items.maxlen)
                self._wake()

    def _commit(self, items: list[Item]) -> list[Item]:
        """Returns the items to try again."""
        reached_commit: set[int] = set()

        def write(positions: list[int]) -> list[None]:
            self._write([items[at] for at in positions])
            reached_commit.update(positions)
            return [None] * len(positions)

        try:
            outcomes = _commit_apart(write, list(range(len(items))))
        except STORE_DOWN as error:
            outcomes = [error] * len(items)
        unwritten = []
        for at, outcome in enumerate(outcomes):
            if isinstance(outcome, STORE_DOWN):
                if at not in reached_commit or self._repeatable(items[at]):
                    unwritten.append(items[at])
            elif outcome is not None:
                logger.error("A deferred write failed", exc_info=outcome)
        return unwritten
