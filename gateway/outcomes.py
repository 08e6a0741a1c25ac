"""How a call ends, and how that is shown to the caller."""

from typing import Any, Literal
from uuid import UUID

import msgspec

from gateway.models import Call
from reach_core.errors import ErrorBody

Status = Call.Status

HTTP_STATUS: dict[str, int] = {
    Status.OK: 200,
    Status.PENDING: 202,
    Status.AWAITING_APPROVAL: 202,
    Status.DENIED: 403,
    Status.INVALID_ARGUMENTS: 422,
    Status.RATE_LIMITED: 429,
    Status.QUOTA_EXCEEDED: 429,
    Status.BUDGET_EXCEEDED: 429,
    Status.UPSTREAM_ERROR: 502,
    Status.CIRCUIT_OPEN: 503,
    Status.UNAVAILABLE: 503,
    Status.TIMEOUT: 504,
    Status.OUTCOME_UNKNOWN: 504,
}


class CallFailed(Exception):
    """Ends a call with a status other than `ok`. The message is written for a model to act on."""

    def __init__(
        self, status: str, message: str, *, code: str = "", details: Any = None, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.status = str(status)
        self.retry_after = retry_after
        if retry_after is not None:
            details = {**(details or {}), "retry_after": round(retry_after, 1)}
        self.error = {"code": code or self.status, "message": message, "details": details}

    def end(self, call: Call) -> None:
        call.status, call.error, call.summary = self.status, self.error, self.error["message"][:200]


def outcome_unknown(why: str) -> CallFailed:
    return CallFailed(
        Status.OUTCOME_UNKNOWN,
        f"{why} The request may have taken effect, so it was not sent again. Check before you repeat it.",
    )


def interrupted(may_have_written: bool) -> CallFailed:
    why = "The server stopped while it was making this call."
    if may_have_written:
        return outcome_unknown(why)
    return CallFailed(Status.UNAVAILABLE, why, code="interrupted", retry_after=1)


def budget_exceeded() -> CallFailed:
    return CallFailed(
        Status.BUDGET_EXCEEDED,
        "The task's token budget is spent. Finish with what you have, or win budget back with a digest or checkpoint.",
    )


class CallReply(msgspec.Struct):
    id: UUID
    status: Literal[tuple(Status.values)]  # type: ignore[valid-type]
    data: Any
    error: ErrorBody | None
    repairs: list[dict[str, Any]]
    warnings: list[str]
    trimmed: dict[str, Any] | None
    tokens: int
    duration_ms: int
    replayed: bool
    tokens_before: int

    @classmethod
    def of(cls, call: Call, *, replayed: bool = False) -> "CallReply":
        error = ErrorBody(**call.error) if call.error else None
        return cls(
            call.id,
            call.status,
            call.data,
            error,
            call.repairs,
            call.warnings,
            call.trimmed,
            call.tokens,
            call.duration_ms,
            replayed,
            call.tokens_before,
        )

    @property
    def retry_after(self) -> float | None:
        details = self.error.details if self.error else None
        return details.get("retry_after") if isinstance(details, dict) else None
