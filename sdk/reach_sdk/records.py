"""What the server answers with. Fields that a newer server adds are ignored."""

import dataclasses
import functools
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, Self, TypedDict


class TaskOptions(TypedDict, total=False):
    priority: Literal["high", "normal", "low"]
    session_id: str | None
    user_id: str | None
    deadline_s: float | None
    max_attempts: int
    token_budget: int
    callback: Any
    idempotency_key: str


class Record:
    __slots__ = ()

    @classmethod
    def of(cls, body: dict[str, Any]) -> Self:
        kind: type = cls
        names, times = _layout(kind)
        values = {name: body[name] for name in names & body.keys()}
        for name in times:
            if values.get(name):
                values[name] = datetime.fromisoformat(values[name])
        return cls(**values)


@functools.cache
def _layout(kind: Any) -> tuple[set[str], list[str]]:
    fields = dataclasses.fields(kind)
    return {each.name for each in fields}, [each.name for each in fields if each.type == datetime | None]


@dataclass(slots=True)
class Task(Record):
    id: str
    state: Literal["pending", "dispatched", "running", "succeeded", "failed", "cancelled"]
    skills: list[str] = field(default_factory=list)
    priority: str = "normal"
    input: Any = None
    result: Any = None
    error: dict[str, Any] | None = None
    progress: str | None = None
    agent: str | None = None
    instance: str | None = None
    routing: dict[str, Any] | None = None
    attempt: int = 0
    max_attempts: int = 0
    trace_id: str = ""
    session_id: str | None = None
    user_id: str | None = None
    parent_id: str | None = None
    retry_of: str | None = None
    token_budget: int = 0
    tokens_used: int = 0
    last_seq: int = 0
    created_at: datetime | None = None
    dispatched_at: datetime | None = None
    started_at: datetime | None = None
    finished_at: datetime | None = None
    deadline: datetime | None = None

    @property
    def ended(self) -> bool:
        return self.state in ("succeeded", "failed", "cancelled")


@dataclass(slots=True)
class Event(Record):
    seq: int
    type: str
    data: Any = None
    created_at: datetime | None = None

    @property
    def final(self) -> bool:
        return self.type in ("task.succeeded", "task.failed", "task.cancelled")


@dataclass(slots=True)
class Tool(Record):
    name: str
    description: str = ""
    request_schema: Any = None


@dataclass(slots=True)
class Call(Record):
    id: str
    status: str = "ok"
    tool: str = ""
    data: Any = None
    error: dict[str, Any] | None = None
    repairs: list[dict[str, Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    trimmed: dict[str, Any] | None = None
    tokens: int = 0
    tokens_before: int = 0
    duration_ms: int = 0
    replayed: bool = False
    retry_after: float | None = None
    select: str | None = None  # The one that `more` was given, which the following pages keep.

    @property
    def next_offset(self) -> int | None:
        return self.trimmed.get("next_offset") if self.trimmed else None

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def ended(self) -> bool:
        return self.status not in ("pending", "awaiting_approval")
