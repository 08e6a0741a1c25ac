"""One running instance of an agent: it claims, keeps its attempts alive, and leaves."""

import asyncio
import contextlib
import functools
import inspect
import math
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from reach_sdk.attempts import Attempt
from reach_sdk.blocking import background_loop
from reach_sdk.connection import Connection, Retries, logger
from reach_sdk.errors import APIError, ReachError
from reach_sdk.reports import Reporter
from reach_sdk.running import AsyncRunningTask, RunningTask
from reach_sdk.threads import Threads

_CLAIM_WAIT_S = 25
_MOST_PER_CLAIM = 1000  # The server counts the slots, and hands over no more than are free.
_HEARTBEAT_GAP_S = 0.2  # Under load each heartbeat returns at once, naming tasks that ended as it was sent.
_PARTING_S = 2.0  # For each last step of a shutdown.


class Instance:
    def __init__(
        self, handler: Callable[[Any], Any], key: str, profile: dict[str, Any], connect: Callable[[float], Connection]
    ) -> None:
        self._handler = handler
        self._is_async = any(map(inspect.iscoroutinefunction, (handler, type(handler).__call__)))
        self._key = key
        self._profile = profile
        self._loop = asyncio.get_running_loop()
        self._control = connect(0)
        self._pulse = connect(0)
        self._work = connect(math.inf)  # A handler's requests outlast any outage, unless its attempt ends.
        self._reporter = Reporter(self._control, key, self._claim_body, self._start_all)
        self._threads = Threads()
        self._held: dict[tuple[str, int], Attempt] = {}
        self._handlers: set[asyncio.Task[None]] = set()
        self._stopped_early: deque[tuple[str, int]] = deque(maxlen=_MOST_PER_CLAIM)
        self._idle = asyncio.Event()
        self._draining = False
        self._known = False  # Whether the server has ever answered.

    async def serve(self, stop: asyncio.Event, hurry: asyncio.Event, grace: float) -> None:
        """Work until `stop`, then give the tasks in hand `grace` seconds, or until `hurry`."""
        # In another thread, so that a handler which blocks this loop does not get the instance taken for dead.
        beating = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._beat(), background_loop()))
        claiming = asyncio.create_task(self._keep_claiming())
        reporting = asyncio.create_task(self._reporter.run())
        try:
            await _first_of([beating, claiming, reporting], stop.wait())
            self._draining = True
            await _first_of([beating, reporting], hurry.wait(), self._drain(claiming), asyncio.sleep(grace))
        finally:
            self._draining = True
            claiming.cancel()
            await self._give_up()
            for each in (beating, reporting):
                each.cancel()
            await asyncio.wait([claiming, reporting])
            await self._tell(leave=True)
            self._threads.close()
            await self._control.close()
            await self._work.close()

    def _claim_body(self) -> dict[str, Any] | None:
        return None if self._draining else {**self._profile, "max": _MOST_PER_CLAIM}

    async def _keep_claiming(self) -> None:
        outage: Retries | None = None
        while claim := self._claim_body():
            wait = _CLAIM_WAIT_S if self._known and not outage else 0
            try:
                reply = await self._control.request(
                    self._key, "POST", "/agent/claim", {**claim, "wait": wait}, waits=wait
                )
            except ReachError as error:
                if self._is_hopeless(error):
                    raise
                if not outage:
                    logger.warning("%s Trying again until it works.", error)
                outage = outage or Retries(math.inf)
                await outage.pause(error)
                continue
            if outage or not self._known:
                logger.info("Instance %s is taking tasks from %s.", self._profile["instance"], self._control.url)
            self._known, outage = True, None
            self._start_all(reply["tasks"])
            if reply["tasks"]:
                await asyncio.sleep(0)  # Their handlers start before the next claim is made.
            elif wait and not self._draining:
                await asyncio.sleep(0.05)  # A server that is shutting down answers every long poll at once.

    def _is_hopeless(self, error: ReachError) -> bool:
        """A refused key, or a mistake in the set-up. An agent or tenant that is disabled may be enabled again."""
        if not isinstance(error, APIError) or error.code.endswith("_disabled") or error.status == 429:
            return False
        return error.status == 401 or (error.status < 500 and not self._known)

    def _start_all(self, claims: list[dict[str, Any]]) -> None:
        for claim in claims:
            attempt = Attempt(claim, self._reporter, self._release)
            if attempt.key in self._held or (self._stopped_early and attempt.key in self._stopped_early):
                continue
            self._held[attempt.key] = attempt
            handler = self._loop.create_task(attempt.perform(functools.partial(self._handle, attempt)))
            self._handlers.add(handler)
            handler.add_done_callback(self._handlers.discard)

    def _handle(self, attempt: Attempt) -> Awaitable[Any]:
        if self._is_async:
            return attempt.until_stopped(self._handler(AsyncRunningTask(attempt, self._work)))
        return self._threads.run(functools.partial(self._handler, RunningTask(attempt, self._work)))

    def _release(self, attempt: Attempt) -> None:
        self._held.pop(attempt.key, None)
        if not self._held:
            self._idle.set()

    async def _beat(self) -> None:
        """The server holds each heartbeat until it has a task to stop, so a cancel arrives at once."""
        wait, outage = 0.0, Retries(math.inf)
        try:
            while True:
                running = self._held.copy()
                body = {
                    **self._profile,
                    "running": [{"id": id, "attempt": attempt} for id, attempt in running],
                    "wait": wait,
                    "drain": self._draining,
                }
                try:
                    reply = await self._pulse.request(self._key, "POST", "/agent/heartbeat", body, waits=wait)
                except ReachError as error:
                    await outage.pause(error)  # If it is hopeless, the claims find that too.
                    continue
                wait, outage = min(reply["heartbeat_s"], _CLAIM_WAIT_S), Retries(math.inf)
                if reply["stop"]:
                    self._loop.call_soon_threadsafe(self._stop_all, reply["stop"], running)
                await asyncio.sleep(_HEARTBEAT_GAP_S)
        finally:
            await self._pulse.close()

    def _stop_all(self, stops: list[dict[str, Any]], running: dict[tuple[str, int], Attempt]) -> None:
        for stop in stops:
            key = stop["id"], stop["attempt"]
            if attempt := self._held.get(key):
                attempt.stop(stop["reason"])
            elif key not in running:  # Its claim's reply is still on the way.
                self._stopped_early.append(key)

    async def _drain(self, claiming: asyncio.Task[None]) -> None:
        # The open claim is ended from the server's side, since its reply may already be carrying tasks.
        await self._tell(drain=True)
        await asyncio.wait([claiming], timeout=_PARTING_S if self._known else 0)
        claiming.cancel()
        await self._until_idle()

    async def _until_idle(self) -> None:
        while self._held:
            self._idle.clear()
            await self._idle.wait()

    async def _give_up(self) -> None:
        """Stop the handlers that are still at work, and send what is finished."""
        for attempt in list(self._held.values()):
            if not attempt.ending:
                logger.warning("Task %s is unfinished and goes back to the queue.", attempt.key[0])
                attempt.stop("shutdown")
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_PARTING_S):
                await self._until_idle()
                if self._handlers:
                    await asyncio.wait(self._handlers)
        for task_id, _ in self._held:
            logger.warning("Task %s is finished, but the server could not be told. It will be run again.", task_id)

    async def _tell(self, **news: bool) -> None:
        with contextlib.suppress(ReachError, TimeoutError):
            async with asyncio.timeout(_PARTING_S):
                await self._control.request(self._key, "POST", "/agent/heartbeat", {**self._profile, **news})


async def _first_of(loops: list[asyncio.Future[None]], *conditions: Awaitable[Any]) -> None:
    """Wait for any of the conditions. If one of the loops fails first, raise its error."""
    waits = [asyncio.ensure_future(condition) for condition in conditions]
    try:
        done, _ = await asyncio.wait([*loops, *waits], return_when=asyncio.FIRST_COMPLETED)
        for each in done:
            each.result()
    finally:
        for each in waits:
            each.cancel()
