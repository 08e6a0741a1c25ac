"""Tasks and events as the API, webhooks and sockets show them."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

import msgspec

from dispatch.models import Event, Task

State = Literal["pending", "dispatched", "running", "succeeded", "failed", "cancelled"]


class TaskView(msgspec.Struct):
    id: UUID
    state: State
    skills: list[str]
    priority: str
    input: Any
    result: Any
    error: dict[str, Any] | None
    progress: str | None
    agent: str | None
    instance: str | None
    routing: dict[str, Any] | None
    attempt: int
    max_attempts: int
    trace_id: str
    session_id: str | None
    user_id: str | None
    parent_id: UUID | None
    retry_of: UUID | None
    token_budget: int
    tokens_used: int
    last_seq: int
    created_at: datetime
    dispatched_at: datetime | None
    started_at: datetime | None
    finished_at: datetime | None
    deadline: datetime | None


class EventView(msgspec.Struct):
    seq: int
    type: str
    data: Any
    created_at: datetime


def render_task(task: Task) -> TaskView:
    """`jsonio.dumps` takes the result, alone or inside other data."""
    return TaskView(
        id=task.id,
        state=task.state,  # type: ignore[arg-type]
        skills=task.skills,
        priority=task.priority,
        input=task.input,
        result=task.result,
        error=task.error,
        progress=task.progress,
        agent=task.agent_name or None,
        instance=task.instance_name or None,
        routing=task.routing,
        attempt=task.attempt,
        max_attempts=task.max_attempts,
        trace_id=task.trace_id,
        session_id=task.session_id or None,
        user_id=task.user_id or None,
        parent_id=task.parent_id,
        retry_of=task.retry_of,
        token_budget=task.token_budget,
        tokens_used=task.tokens_used,
        last_seq=task.last_seq,
        created_at=task.created_at,
        dispatched_at=task.dispatched_at,
        started_at=task.started_at,
        finished_at=task.finished_at,
        deadline=task.deadline,
    )


def render_event(event: Event) -> EventView:
    return EventView(event.seq, event.type, event.data, event.created_at)
