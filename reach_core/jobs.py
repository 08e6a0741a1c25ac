"""RQ jobs as wake-ups. A job takes no arguments: it claims the rows that are due and works on many at once."""

import asyncio
import inspect
import logging
from collections.abc import Callable
from typing import Any

from django.db import transaction
from django_rq.queues import get_queue
from rq import Queue

from reach_core import db, redis, runtime
from reach_core.errors import STORE_DOWN

logger = logging.getLogger(__name__)

JOBS: dict[str, "Job"] = {}
_PENDING_MS = 2000  # How long a wake-up that was lost on its way can silence later ones.
_queue: Queue | None = None


class Job:
    """One pass over due work.

    A plain function runs in the RQ worker's thread, and holds up other jobs, so it keeps each pass short.
    An async function runs on the worker's loop, one pass at a time, and spawns what takes long.
    Either may return the seconds after which it wants another pass.
    """

    def __init__(self, work: Callable[[], Any], every: float) -> None:
        self.name = f"{work.__module__}.{work.__name__}"
        self.work = work
        self.every = every
        self._flag = f"reach:woken:{self.name}"
        self.unsent = False  # The last wake-up from this process did not reach Redis.
        self._passing = False
        self._again = False
        self._timer: asyncio.TimerHandle | None = None
        self._timer_due = 0.0

    def wake(self) -> None:
        """Have a worker run a pass, once the current transaction commits. Wake-ups coalesce."""
        transaction.on_commit(self.enqueue, robust=True)

    def enqueue(self) -> None:
        self.unsent = True
        redis.if_reachable(self._enqueue)

    def _enqueue(self) -> None:
        if redis.sync_client().set(self._flag, 1, nx=True, px=_PENDING_MS):
            queue().enqueue_call("reach_core.jobs.run", args=[self.name], timeout=-1, result_ttl=0, failure_ttl=3600)
        self.unsent = False

    def run(self) -> None:
        redis.sync_client().delete(self._flag)
        self.run_here()

    def run_here(self) -> None:
        if inspect.iscoroutinefunction(self.work):
            runtime.loop().call_soon_threadsafe(self.poke)
            return
        try:
            delay = db.released(self.work)
        except STORE_DOWN as error:
            logger.warning("%s cannot reach a store: %s", self.name, error)
            delay = 1
        if delay == 0:
            self.enqueue()
        elif delay is not None:
            runtime.loop().call_soon_threadsafe(self._wake_after, delay)

    def poke(self) -> None:
        """From the worker's loop, run a pass of an async job with no trip through RQ."""
        self._again = True
        if not self._passing:
            self._passing = True
            runtime.spawn(self._passes())

    async def _passes(self) -> None:
        try:
            while self._again and not runtime.stopping.is_set():
                self._again = False
                try:
                    delay = await self.work()
                except STORE_DOWN as error:
                    logger.warning("%s cannot reach a store: %s", self.name, error)
                    delay = 1
                if delay == 0:
                    self._again = True
                elif delay is not None:
                    self._wake_after(delay)
        finally:
            self._passing = False

    def _wake_after(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        now = loop.time()
        if self._timer is not None:
            if now < self._timer_due <= now + seconds:
                return
            self._timer.cancel()
        self._timer_due = now + seconds
        self._timer = loop.call_later(seconds, loop.run_in_executor, None, self.enqueue)


def job(*, every: float) -> Callable[[Callable[[], Any]], Job]:
    """Declare a job in an app's `jobs.py`. It also runs `every` so many seconds, to cover a lost wake-up."""

    def declare(work: Callable[[], Any]) -> Job:
        declared = Job(work, every)
        JOBS[declared.name] = declared
        return declared

    return declare


def queue() -> Queue:
    global _queue
    if _queue is None:
        _queue = get_queue(connection=redis.sync_client())
    return _queue


def run(name: str) -> None:
    """What every RQ job calls."""
    JOBS[name].run()
