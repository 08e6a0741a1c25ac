"""One try of a call to a tool on an MCP server."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from gateway.credentials import Auth
from gateway.mcp_upstream import results, sessions
from gateway.mcp_upstream.sessions import Session
from gateway.mcp_upstream.wire import Answer, Link
from reach_core import outbound, runtime
from registry.models import Tool

_MAX_SESSIONS = 10_000


@dataclass(slots=True)
class _Slot:
    session: Session | None = None
    opening: asyncio.Lock = field(default_factory=asyncio.Lock)


# By tenant, endpoint, credential and static headers: a server may keep state in a session.
_slots: dict[tuple[Any, ...], _Slot] = {}


async def send(
    tool: Tool, arguments: Any, auth: Auth, *, tenant_id: int, seconds: float, headers: Mapping[str, str] | None = None
) -> outbound.Reply:
    """A result is status 200 and `isError` is 422. An HTTP failure keeps its status."""
    link = Link(
        outbound.encoded(tool.endpoint), auth, {**tool.headers, **(headers or {})}, seconds, tool.max_reply_bytes
    )
    slot = _slot((tenant_id, tool.endpoint, tool.credential, *tool.headers.items()))
    params = {"name": tool.upstream_name or tool.name, "arguments": arguments}

    async def call() -> Answer:
        session = slot.session or await _open(slot, link)
        answer = await session.ask(link, "tools/call", params, tool.request_schema)
        if slot.session is session and (sessions.is_lost(answer) or answer.reply.status == 403):
            slot.session = None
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
    return results.as_reply(answer)


def _slot(key: tuple[Any, ...]) -> _Slot:
    if key not in _slots:
        if len(_slots) >= _MAX_SESSIONS and (oldest := _slots.pop(next(iter(_slots))).session):
            runtime.spawn(oldest.close())
        _slots[key] = _Slot()
    return _slots[key]


async def _open(slot: _Slot, link: Link) -> Session:
    try:
        async with asyncio.timeout(link.left), slot.opening:
            slot.session = slot.session or await sessions.open_session(link)
            return slot.session
    except TimeoutError:
        raise outbound.TimedOut(f"No MCP session within {link.seconds:.3g} s.", sent=False) from None
    except outbound.OutboundError as error:
        error.sent = False  # Whatever became of the handshake, the tool has not been called.
        raise


@runtime.on_close
async def close() -> None:
    await asyncio.gather(*(slot.session.close() for slot in _slots.values() if slot.session))
    _slots.clear()
