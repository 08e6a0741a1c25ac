"""Threads for sync handlers.

A ThreadPoolExecutor would hold up the process's exit for a handler that never returns, and a cap on threads
would let parents that wait for sub-tasks starve those sub-tasks. The server's slots bound their number.
"""

import asyncio
import contextlib
import queue
import threading
from collections.abc import Callable
from typing import Any

Outcome = tuple[Any, BaseException | None]


class Threads:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Outcome]] | None] = queue.SimpleQueue()
        self._started = self._busy = 0

    async def run(self, work: Callable[[], Any]) -> Any:
        if self._busy == self._started:
            threading.Thread(target=self._serve, name="reach-handler", daemon=True).start()
            self._started += 1
        self._busy += 1
        done: asyncio.Future[Outcome] = self._loop.create_future()
        self._jobs.put((work, done))
        result, error = await done
        if error is not None:
            raise error
        return result

    def close(self) -> None:
        for _ in range(self._started):
            self._jobs.put(None)

    def _serve(self) -> None:
        while self._do(self._jobs.get()):
            pass

    def _do(self, job: tuple[Callable[[], Any], asyncio.Future[Outcome]] | None) -> bool:
        if job is None:
            return False
        work, done = job
        try:
            outcome: Outcome = work(), None
        except BaseException as error:
            outcome = None, error
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._finish, done, outcome)
        return True

    def _finish(self, done: asyncio.Future[Outcome], outcome: Outcome) -> None:
        self._busy -= 1
        if not done.done():
            done.set_result(outcome)
