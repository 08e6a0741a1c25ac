"""One attempt that this instance holds, from its claim until the server has its outcome."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from reach_sdk.connection import encode, logger
from reach_sdk.errors import APIError, Fail, ReachError
from reach_sdk.reports import Report, Reporter

T = TypeVar("T")

_MAX_UNANSWERED = 5000  # A handler that is this many reports ahead of the server waits for it.
_MAX_ERROR_CHARS = 2000


class Attempt:
    def __init__(self, claim: dict[str, Any], reporter: Reporter, release: Callable[["Attempt"], None]) -> None:
        self.claim = claim
        self.key: tuple[str, int] = claim["id"], claim["attempt"]
        self.checkpoint: Any = claim["checkpoint"]
        self.tokens_used: int = claim["tokens_used"]
        self.stopped: str | None = None
        self.ending = False  # Its outcome is on its way.
        self._reporter = reporter
        self._release = release
        self._sent = self._answered = 0
        self._working: set[asyncio.Task[Any]] = set()

    async def perform(self, handle: Callable[[], Awaitable[Any]]) -> None:
        """Run the handler and report how it ended."""
        if self.stopped:
            return
        try:
            result = await handle()
        except Fail as failure:
            self._fail(failure.code, str(failure), retry=failure.retry)
        except BaseException as error:  # Whatever ends a handler, even sys.exit, ends only its task.
            if not self.stopped:
                logger.error("Task %s failed in its handler.", self.key[0], exc_info=error)
                self._fail("handler_error", f"{type(error).__name__}: {error}".removesuffix(": "))
        else:
            try:
                self._end("complete", {"result": result})
            except Exception as error:
                logger.error("Task %s has a result that is not JSON: %s", self.key[0], error)
                self._fail("invalid_result", f"The handler's result is not JSON: {error}")

    async def until_stopped(self, work: Coroutine[Any, Any, T]) -> T:
        """Await `work`, and cancel it if the attempt is stopped."""
        if self.stopped:
            work.close()
        self.check()
        current = asyncio.current_task()
        assert current
        self._working.add(current)
        try:
            return await work
        finally:
            self._working.discard(current)

    def check(self) -> None:
        if self.stopped:
            raise asyncio.CancelledError(self.stopped)

    def stop(self, reason: str) -> None:
        """The attempt is no longer this instance's."""
        self._interrupt(reason)
        self._release(self)

    async def post(self, kind: str, fields: dict[str, Any]) -> None:
        if self._sent - self._answered >= _MAX_UNANSWERED:
            await self.ask(kind, fields)
        else:
            self._check_open()
            self._send(kind, fields)

    async def ask(self, kind: str, fields: dict[str, Any]) -> dict[str, Any]:
        self._check_open()
        answer: asyncio.Future[dict[str, Any] | APIError] = asyncio.get_running_loop().create_future()
        self._send(kind, fields, answer)
        receipt = await answer
        self.check()
        if isinstance(receipt, APIError):
            raise receipt
        return receipt

    def _check_open(self) -> None:
        self.check()
        if self.ending:
            raise ReachError(f"Task {self.key[0]} takes no more reports: its handler has returned.")

    def _interrupt(self, reason: str) -> None:
        if not self.stopped:
            self.stopped = reason
            for work in self._working:
                work.cancel(reason)

    def _fail(self, code: str, message: str, *, retry: bool = False) -> None:
        self._end("fail", {"error": {"code": code, "message": message[:_MAX_ERROR_CHARS]}, "retry": retry})

    def _end(self, kind: str, fields: dict[str, Any]) -> None:
        if not self.stopped:
            self._send(kind, fields)
            self.ending = True

    def _send(self, kind: str, fields: dict[str, Any], answer: asyncio.Future[Any] | None = None) -> None:
        body = encode({"lease": self.claim["lease"], "type": kind, "n": self._sent + 1, **fields})
        self._sent += 1
        report = Report(body, functools.partial(self._answer, kind, answer))
        self._reporter.add(report, final=kind in ("complete", "fail"))

    def _answer(self, kind: str, answer: asyncio.Future[Any] | None, receipt: dict[str, Any] | APIError) -> None:
        self._answered += 1
        if answer and not answer.done():
            answer.set_result(receipt)
        if not isinstance(receipt, APIError):
            if kind in ("complete", "fail"):
                self._release(self)
        elif receipt.code == "lease_lost":
            self.stop("lease_lost")
        elif kind != "checkpoint":
            logger.error("The server refused task %s's `%s` report: %s", self.key[0], kind, receipt)
            if kind == "fail":
                self.stop("lease_lost")
            elif kind != "progress":
                what = "result" if kind == "complete" else kind
                self._fail(f"invalid_{what}", f"The server refused the handler's {what}: {receipt.message}")
                self._interrupt("failed")
