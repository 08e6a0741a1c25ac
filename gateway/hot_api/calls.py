from typing import Annotated, Any
from uuid import UUID

import msgspec

from dispatch.callers import AGENT, LEASE, TENANT, Caller
from gateway import digest, history, reading
from gateway.outcomes import HTTP_STATUS, CallReply
from gateway.pipeline import CallRequest, call_tool
from reach_core import db
from reach_core.errors import Forbidden, retry_headers
from reach_core.hot import Request, Response, hot
from reach_core.shapes import Label, Shape

Select = Annotated[str, msgspec.Meta(description="A JMESPath expression, applied before the reply is cut.")]


class CallBody(Shape):
    arguments: Any = msgspec.field(default_factory=dict)
    select: Select | None = None
    background: bool = False
    session_id: Label = ""


class CallQuery(Shape):
    wait: Annotated[float, msgspec.Meta(ge=0, le=300)] = 0


class DataQuery(Shape):
    select: Select = ""
    offset: Annotated[int, msgspec.Meta(ge=0)] = 0


@hot(
    "POST",
    "/api/v1/tools/{name}/call",
    tokens=(AGENT, LEASE),
    replies=dict.fromkeys(HTTP_STATUS.values(), CallReply),
    tag="tools",
    headers=("Idempotency-Key", "Retry-Key", "traceparent"),
)
async def call_a_tool(request: Request, caller: Caller, name: str, body: CallBody) -> Response:
    """Call a tool.

    A call has the same shape whether it worked or not. `Retry-Key` acts as `Idempotency-Key`, but only
    where repeating the call would do harm, so a client can send it with every call at no cost to reads.
    """
    asked = CallRequest.by(caller, name, body.arguments, "api", request)
    asked.select, asked.background, asked.session_id = body.select or None, body.background, body.session_id
    asked.idempotency_key, asked.retry_key = request.idempotency_key(), request.idempotency_key(b"retry-key")
    reply = await call_tool(asked)
    return Response(reply, HTTP_STATUS[reply.status], retry_headers(reply.retry_after))


@hot("GET", "/api/v1/calls/{id}", tokens=(TENANT, AGENT, LEASE), replies={200: CallReply}, tag="calls", waits=True)
async def get_call(caller: Caller, id: UUID, query: CallQuery) -> Response:
    """Get a call.

    With `wait`, a call that is pending or awaiting approval is answered once it ends.
    """
    return Response(CallReply.of(await history.find(id, history.visible_to(caller), query.wait)))


@hot("GET", "/api/v1/calls/{id}/data", tokens=(TENANT, AGENT, LEASE), replies={200: CallReply}, tag="calls")
async def read_more(caller: Caller, id: UUID, query: DataQuery) -> Response:
    """Read more of a trimmed reply.

    The upstream is not called again. Follow `trimmed.next_offset` to get every record once.
    """
    reply = await reading.more(caller, id, select=query.select or None, offset=query.offset)
    return Response(reply, HTTP_STATUS[reply.status])


@hot("POST", "/api/v1/tasks/{id}/digest", tokens=(LEASE,), replies={200: digest.Digest}, tag="agent")
async def digest_calls(caller: Caller, id: UUID) -> Response:
    """Get a digest of the task's calls.

    Put it in the model's context in place of their replies. The task is then charged for the digest alone.
    """
    assert caller.lease and caller.task
    if caller.lease.task_id != id:
        raise Forbidden("This lease is for another task.")
    await history.flush()
    return Response(await db.run(digest.of, caller.task, caller.lease))
