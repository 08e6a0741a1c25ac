"""The task as its handler sees it."""

import asyncio
import concurrent.futures
import hashlib
from collections import Counter
from collections.abc import Coroutine
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar

from reach_sdk.blocking import blocking
from reach_sdk.connection import Connection, encode
from reach_sdk.errors import APIError, Stopped
from reach_sdk.records import Call
from reach_sdk.tasks import BlockingTaskOperations, TaskOperations
from reach_sdk.tools import BlockingToolOperations, ToolOperations

if TYPE_CHECKING:
    from reach_sdk.attempts import Attempt

T = TypeVar("T")


class Claimed:
    """What came with the claim."""

    def __init__(self, attempt: "Attempt") -> None:
        claim = attempt.claim
        self._attempt = attempt
        self.id: str = claim["id"]
        self.input: Any = claim["input"]
        self.skills: list[str] = claim["skills"]
        self.attempt: int = claim["attempt"]
        self.max_attempts: int = claim["max_attempts"]
        self.tenant: str = claim["tenant"]
        self.priority: str = claim["priority"]
        self.session_id: str | None = claim["session_id"]
        self.user_id: str | None = claim["user_id"]
        self.parent_id: str | None = claim["parent_id"]
        self.trace_id: str = claim["trace_id"]
        self.traceparent: str = claim["traceparent"]
        self.deadline: datetime | None = claim["deadline"] and datetime.fromisoformat(claim["deadline"])
        self.token_budget: int = claim["token_budget"]
        self.writes: list[dict[str, Any]] = claim["writes"]  # The non-idempotent calls of earlier attempts.
        self.lease: str = claim["lease"]  # The bearer token for /mcp, for frameworks that speak it.

    @property
    def checkpoint(self) -> Any:
        """The last one saved, by this attempt or an earlier one."""
        return self._attempt.checkpoint

    @property
    def tokens_left(self) -> int:
        """What remains of the budget, as far as this attempt has seen."""
        return max(0, self.token_budget - self._attempt.tokens_used)

    @property
    def stopped(self) -> str | None:
        """Why this attempt is over (`cancelled`, `lease_lost`, `shutdown` or `failed`), or None while it goes on."""
        return self._attempt.stopped

    def __repr__(self) -> str:
        return f"<task {self.id}, attempt {self.attempt}>"


class AsyncRunningTask(Claimed, TaskOperations, ToolOperations):
    """What an async handler gets. When the attempt is over, the handler is cancelled."""

    def __init__(self, attempt: "Attempt", connection: Connection) -> None:
        super().__init__(attempt)
        self._connection = connection
        self._token = self.lease
        self._submitted: Counter[str] | None = None

    async def progress(self, message: str) -> None:
        """Say what is happening. It is sent in the background, ahead of the result."""
        await self._attempt.post("progress", {"message": str(message)})

    async def output(self, text: str) -> None:
        """Stream a piece of the answer. It is sent in the background, ahead of the result."""
        if not isinstance(text, str):
            raise TypeError(f"Output is text, not {type(text).__name__}.")
        await self._attempt.post("output", {"text": text})

    async def save_checkpoint(self, checkpoint: Any) -> None:
        """Store a summary for the next attempt. The budget is then charged for the summary alone."""
        receipt = await self._attempt.ask("checkpoint", {"checkpoint": checkpoint})
        self._attempt.checkpoint, self._attempt.tokens_used = checkpoint, receipt["tokens_used"]

    async def digest(self) -> list[dict[str, Any]]:
        """A line on each call so far, to keep in place of their replies. It wins budget back."""
        reply = await self._request("POST", f"/tasks/{self.id}/digest")
        self._attempt.tokens_used = self.token_budget - reply["tokens_left"]
        calls: list[dict[str, Any]] = reply["calls"]
        return calls

    async def sleep(self, seconds: float) -> None:
        """Pause, unless the attempt ends first."""
        await asyncio.sleep(seconds)

    async def _request(self, method: str, path: str, body: Any = None, **options: Any) -> Any:
        self._attempt.check()
        try:
            return await super()._request(method, path, body, **options)
        except APIError as error:
            if error.code == "lease_lost":
                self._attempt.stop("lease_lost")
                self._attempt.check()
            raise

    def _key_for(self, body: dict[str, Any]) -> str:
        """An attempt's nth identical sub-task is the nth that earlier attempts submitted, so none is done twice."""
        fingerprint = hashlib.sha256(encode(body)).hexdigest()[:32]
        self._submitted = self._submitted or Counter()
        self._submitted[fingerprint] += 1
        return f"auto-{fingerprint}-{self._submitted[fingerprint]}"

    def _received(self, reply: dict[str, Any]) -> Call:
        call = super()._received(reply)
        self._attempt.tokens_used += call.tokens
        return call


class RunningTask(Claimed, BlockingTaskOperations, BlockingToolOperations):
    """What a sync handler gets. When the attempt is over, every method raises Stopped, even one that is waiting."""

    def __init__(self, attempt: "Attempt", connection: Connection) -> None:
        super().__init__(attempt)
        self._inner = AsyncRunningTask(attempt, connection)
        self._loop = asyncio.get_running_loop()

    progress = blocking(AsyncRunningTask.progress)
    output = blocking(AsyncRunningTask.output)
    save_checkpoint = blocking(AsyncRunningTask.save_checkpoint)
    digest = blocking(AsyncRunningTask.digest)
    sleep = blocking(AsyncRunningTask.sleep)

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        if self.stopped or self._loop.is_closed():
            work.close()
            raise Stopped(self.stopped)
        try:
            return asyncio.run_coroutine_threadsafe(self._attempt.until_stopped(work), self._loop).result()
        except concurrent.futures.CancelledError:
            raise Stopped(self.stopped) from None
