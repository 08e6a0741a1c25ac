"""One try of a call to a tool on an MCP server."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from gateway.credentials import Auth
from gateway.mcp_upstream import results, sessions
from gateway.mcp_upstream.sessions import Session
from gateway.mcp_upstream.wire import Answer, Link
from gateway.replies.room import Room
from reach_core import outbound, runtime
from registry.models import Tool

_MAX_SESSIONS = 10_000


@dataclass(slots=True)
class _Connection:
    session: Session | None = None
    opening: asyncio.Lock = field(default_factory=asyncio.Lock)


# By tenant, endpoint, credential and static headers: a server may keep state in a session.
_connections: dict[tuple[Any, ...], _Connection] = {}


async def send(
    tool: Tool,
    arguments: Any,
    auth: Auth,
    room: Room,
    *,
    tenant_id: int,
    seconds: float,
    headers: Mapping[str, str] | None = None,
) -> outbound.Reply:
    """A result is status 200 and `isError` is 422. An HTTP failure keeps its status."""
    link = Link(
        outbound.encoded(tool.endpoint), auth, {**tool.headers, **(headers or {})}, seconds, tool.max_reply_bytes
    )
    connection = _connection((tenant_id, tool.endpoint, tool.credential, *tool.headers.items()))
    params = {"name": tool.upstream_name or tool.name, "arguments": arguments}

    async def call() -> Answer:
        session = connection.session or await _open(connection, link)
        answer = await session.ask(link, "tools/call", params, tool.request_schema)
        if connection.session is session and (sessions.is_lost(answer) or answer.reply.status == 403):
            connection.session = None
        return answer

    try:
        if sessions.is_lost(answer := await call()):
            answer = await call()
    except sessions.Refused as refusal:
        if refusal.answer.reply.status in range(300, 500):
            return refusal.answer.reply
        # A status would let the pipeline think that the tool may have run.
        reason = f"The MCP server opened no session: it answered {refusal.answer.reply.status}."
        raise outbound.OutboundError(reason, sent=False) from None
    await room.enter_with(answer.reply)
    return results.as_reply(answer)


def _connection(key: tuple[Any, ...]) -> _Connection:
    if key not in _connections:
        if len(_connections) >= _MAX_SESSIONS and (oldest := _connections.pop(next(iter(_connections))).session):
            runtime.spawn(oldest.close())
        _connections[key] = _Connection()
    return _connections[key]


async def _open(connection: _Connection, link: Link) -> Session:
    try:
        async with asyncio.timeout(link.left), connection.opening:
            connection.session = connection.session or await sessions.open_session(link)
            return connection.session
    except TimeoutError:
        raise outbound.TimedOut(f"No MCP session within {link.seconds:.3g} s.", sent=False) from None
    except outbound.OutboundError as error:
        error.sent = False  # Whatever became of the handshake, the tool has not been called.
        raise


@runtime.on_close
async def close() -> None:
    await asyncio.gather(*(connection.session.close() for connection in _connections.values() if connection.session))
    _connections.clear()
