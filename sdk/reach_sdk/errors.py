"""What the SDK raises.

ReachError
├── Unreachable     no answer, after retrying
├── APIError        the server refused the request
├── BatchRefused    some of a batch's tasks were refused
├── CallFailed      a tool call ended with a status other than `ok`
├── TaskFailed      the awaited task failed or was cancelled
├── WaitTimeout     still unfinished when the time was up; also a TimeoutError
└── Fail            raised by a handler, to fail its task in its own words
Stopped             raised inside a sync handler whose attempt is over
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from reach_sdk.records import Call, Task


class ReachError(Exception):
    pass


class Unreachable(ReachError):
    pass


class APIError(ReachError):
    def __init__(
        self, status: int, code: str, message: str, details: Any = None, retry_after: float | None = None
    ) -> None:
        super().__init__(status, code, message, details, retry_after)
        self.status = status
        self.code = code
        self.message = message
        self.details = details
        self.retry_after = retry_after

    @classmethod
    def of(cls, error: dict[str, Any], status: int = 422, retry_after: float | None = None) -> "APIError":
        code, message = error.get("code", "unexpected_reply"), error.get("message", "The request was refused.")
        return cls(status, code, message, error.get("details"), retry_after)

    def __str__(self) -> str:
        return f"{self.message} ({self.status} {self.code})"


class BatchRefused(ReachError):
    """`results` has, in the order submitted, each accepted task and each refusal."""

    def __init__(self, results: "list[Task | ReachError]") -> None:
        super().__init__(results)
        self.results = results

    def __str__(self) -> str:
        refused = [(at, result) for at, result in enumerate(self.results) if isinstance(result, ReachError)]
        at, first = refused[0]
        return f"{len(refused)} of {len(self.results)} tasks were refused. The first is at index {at}: {first}"


class CallFailed(ReachError):
    def __init__(self, call: "Call") -> None:
        super().__init__(call)
        self.call = call

    def __str__(self) -> str:
        return f"The call to {self.call.tool} ended as {self.call.status}: {_message(self.call.error)}"


class TaskFailed(ReachError):
    def __init__(self, task: "Task") -> None:
        super().__init__(task)
        self.task = task

    def __str__(self) -> str:
        return f"Task {self.task.id} ended as {self.task.state}: {_message(self.task.error)}"


class WaitTimeout(ReachError, TimeoutError):
    """The task or call goes on; only the wait has ended. `id` names it, to wait again."""

    def __init__(self, message: str, id: str = "") -> None:
        super().__init__(message)
        self.id = id


class Fail(ReachError):
    """With `retry`, the task gets another attempt if it has any left."""

    def __init__(self, message: str, *, code: str = "agent_failed", retry: bool = False) -> None:
        super().__init__(message)
        self.code = code
        self.retry = retry


class Stopped(BaseException):
    """Like asyncio's CancelledError, it passes through `except Exception`."""


def _message(error: Any) -> Any:
    return error.get("message", error) if isinstance(error, dict) else error or "no reason was given"
