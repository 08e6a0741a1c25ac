"""The routes of those who submit tasks: a tenant, or an agent with a lease."""

import contextlib
from collections.abc import AsyncGenerator
from typing import Annotated
from uuid import UUID

import msgspec

from dispatch import actions, following
from dispatch.callers import LEASE, TENANT, Caller
from dispatch.intervening import no_such_task
from dispatch.models import Task
from dispatch.polling import MAX_WAIT_S
from dispatch.presence import Seconds
from dispatch.rendering import EventView, TaskView, render_event, render_task
from dispatch.submitting import Submission, TaskRequest
from reach_core import shapes, tracing
from reach_core.errors import ErrorReply, ReachError
from reach_core.hot import EventStream, Request, Response, ServerEvent, hot
from reach_core.shapes import Shape

_SUBMITTERS = (TENANT, LEASE)
_SUBMIT_HEADERS = ("Idempotency-Key", "traceparent")


class WaitQuery(Shape):
    wait: Seconds = 0


class EventsQuery(Shape):
    after: Annotated[int, msgspec.Meta(ge=0)] = 0
    limit: Annotated[int, msgspec.Meta(ge=1, le=following.PAGE)] = following.PAGE


class TaskBatch(Shape):
    tasks: Annotated[list[TaskRequest], msgspec.Meta(max_length=1000)]


class TaskBatchReply(msgspec.Struct):
    results: list[Annotated[object, msgspec.Meta(description="A task, or an object with only `error`.")]]


class EventPage(msgspec.Struct):
    results: list[EventView]
    next: str | None


def _submission(request: Request, caller: Caller, task: TaskRequest, key: str) -> Submission:
    trace_id = tracing.trace_id_from(request.header(b"traceparent"))
    return Submission(caller.tenant, task, idempotency_key=key, trace_id=trace_id, parent=caller.lease)


async def _visible(caller: Caller, task_id: UUID) -> Task:
    """A lease sees its own task and the sub-tasks that it submitted."""
    task = await following.task_of(caller.tenant.pk, task_id)
    if caller.lease and caller.lease.task_id not in (task.id, task.parent_id):
        raise no_such_task(task_id)
    return task


@hot(
    "POST",
    "/api/v1/tasks",
    tokens=_SUBMITTERS,
    replies={200: TaskView, 202: TaskView},
    tag="tasks",
    headers=_SUBMIT_HEADERS,
    fences=True,
)
async def submit_task(request: Request, caller: Caller, body: TaskRequest, query: WaitQuery) -> Response:
    """Submit a task.

    The reply is 200 if the task ended within `wait` seconds. With a lease, it is a sub-task.
    """
    task = await actions.submit_one(_submission(request, caller, body, request.idempotency_key()))
    task = await following.ended_within(task, min(query.wait, MAX_WAIT_S))
    return Response(render_task(task), 200 if task.ended and query.wait else 202)


@hot(
    "POST",
    "/api/v1/tasks/batch",
    tokens=_SUBMITTERS,
    replies={202: TaskBatchReply},
    tag="tasks",
    headers=_SUBMIT_HEADERS,
    fences=True,
)
async def submit_tasks(request: Request, caller: Caller, body: TaskBatch) -> Response:
    """Submit up to 1000 tasks.

    Each result is a task or an error, in the order given. If none is accepted, the reply is the first error.
    """
    key = request.idempotency_key()
    batch = [_submission(request, caller, task, key and f"{key}\0{at}") for at, task in enumerate(body.tasks)]
    outcomes = await actions.submit_batch(batch)
    errors = [outcome for outcome in outcomes if isinstance(outcome, ReachError)]
    if errors and len(errors) == len(outcomes):
        return Response.of_error(errors[0])
    return Response(
        TaskBatchReply([render_task(o) if isinstance(o, Task) else ErrorReply(o.body) for o in outcomes]), 202
    )


@hot("GET", "/api/v1/tasks/{id}", tokens=_SUBMITTERS, replies={200: TaskView}, tag="tasks", waits=True)
async def get_task(caller: Caller, id: UUID, query: WaitQuery) -> Response:
    """Read a task, or wait up to `wait` seconds for it to end."""
    return Response(render_task(await following.ended_within(await _visible(caller, id), min(query.wait, MAX_WAIT_S))))


@hot(
    "GET",
    "/api/v1/tasks/{id}/events",
    tokens=_SUBMITTERS,
    replies={200: EventPage},
    tag="tasks",
    headers=("Last-Event-ID",),
)
async def list_task_events(request: Request, caller: Caller, id: UUID, query: EventsQuery) -> Response | EventStream:
    """List a task's events after a number.

    With `Accept: text/event-stream` they are streamed as they happen, up to the final one.
    """
    task = await _visible(caller, id)
    if "text/event-stream" in request.header(b"accept"):
        resumed = shapes.convert({"after": request.header(b"last-event-id") or query.after}, EventsQuery, strict=False)
        return EventStream(_stream(id, resumed.after))
    events = await following.events_after(id, query.after, task.last_seq, query.limit)
    more = events and events[-1].seq < task.last_seq
    here = request.origin + request.scope["path"]
    following_page = f"{here}?after={events[-1].seq}&limit={query.limit}" if more else None
    return Response(EventPage([render_event(event) for event in events], following_page))


async def _stream(task_id: UUID, after: int) -> AsyncGenerator[list[ServerEvent], None]:
    async with contextlib.aclosing(following.follow(task_id, after)) as batches:
        async for events in batches:
            yield [ServerEvent(render_event(event), event.seq, event.type) for event in events]


@hot("POST", "/api/v1/tasks/{id}/cancel", tokens=_SUBMITTERS, replies={200: TaskView}, tag="tasks")
async def cancel_task(caller: Caller, id: UUID) -> Response:
    """Cancel a task and its sub-tasks. One that has ended is returned as it is."""
    if caller.lease:
        await _visible(caller, id)
    return Response(render_task(await actions.cancel_one(id, caller.tenant.pk)))


@hot("POST", "/api/v1/tasks/{id}/retry", tokens=(TENANT,), replies={202: TaskView}, tag="tasks")
async def retry_task(caller: Caller, id: UUID) -> Response:
    """Run a failed or cancelled task again, as a new task that does not repeat its writes."""
    return Response(render_task(await actions.retry_one(id, caller.tenant.pk)), 202)
