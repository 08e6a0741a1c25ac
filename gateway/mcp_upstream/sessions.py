"""Finds out which generation of MCP a server speaks, and keeps the session that an older one wants."""

import dataclasses
import itertools
from dataclasses import dataclass
from typing import Any

from gateway.mcp_protocol import (
    CAPABILITIES_KEY,
    HANDSHAKES,
    IMPLEMENTATION,
    STATELESS,
    UNSUPPORTED_VERSION,
    VERSION_KEY,
    encode_header,
)
from gateway.mcp_upstream.wire import Answer, Link
from reach_core import outbound, runtime
from reach_core.jsonrpc import METHOD_NOT_FOUND
from registry.tool_rules import HEADER_NAME

_META = {
    VERSION_KEY: STATELESS,
    CAPABILITIES_KEY: {},
    "io.modelcontextprotocol/clientInfo": IMPLEMENTATION,
}
_ids = itertools.count(1)


class Refused(Exception):
    """The server answered, but not with a session or a list."""

    def __init__(self, answer: Answer) -> None:
        self.answer = answer


@dataclass(slots=True)
class Session:
    link: Link  # The one that opened it, whose URL is the one after any redirect.
    version: str = STATELESS
    id: str = ""

    @property
    def _headers(self) -> dict[str, str]:
        return {"MCP-Protocol-Version": self.version, **({"Mcp-Session-Id": self.id} if self.id else {})}

    async def ask(self, link: Link, method: str, params: dict[str, Any], schema: Any = None) -> Answer:
        link.url, headers, asked = self.link.url, self._headers, next(_ids)
        if self.version == STATELESS:
            headers["Mcp-Method"] = method
            if "name" in params:
                headers |= {"Mcp-Name": encode_header(params["name"]), **_mirrored(schema, params["arguments"])}
            params = {**params, "_meta": _META}
        try:
            return await link.post(headers, {"id": asked, "method": method, "params": params})
        except outbound.TimedOut as error:
            if error.sent and self.id:
                # To these servers, hanging up is no sign to stop.
                cancel = {"method": "notifications/cancelled", "params": {"requestId": asked}}
                runtime.spawn(link.tell(headers, cancel))
            raise

    async def close(self) -> None:
        if self.id:
            await self.link.tell(self._headers, None, "DELETE")


def is_lost(answer: Answer) -> bool:
    """Whether the transport turned the request away unread, as a server does that has restarted."""
    return answer.reply.status in (400, 404) and (
        not isinstance(answer.message.get("id"), int)
        or answer.error.get("code") in (UNSUPPORTED_VERSION, METHOD_NOT_FOUND)
    )


async def open_session(link: Link) -> Session:
    session = Session(dataclasses.replace(link))
    probe = await session.ask(link, "server/discover", {})
    if session.link.follow(probe.reply):
        probe = await session.ask(link, "server/discover", {})
    if STATELESS in str((probe.result or {}).get("supportedVersions")):
        return session
    if probe.reply.status == 401:
        raise Refused(probe)

    hello = {"protocolVersion": HANDSHAKES[0], "capabilities": {}, "clientInfo": IMPLEMENTATION}
    answer = await link.post({}, {"id": next(_ids), "method": "initialize", "params": hello})
    if answer.result is None:
        raise Refused(probe if probe.reply.status >= 429 > answer.reply.status else answer)
    session.version = str(answer.result.get("protocolVersion"))
    session.id = answer.reply.headers.get("Mcp-Session-Id", "")
    if session.version not in HANDSHAKES:
        raise outbound.OutboundError("The MCP server speaks no revision that this gateway knows.", sent=False)
    await link.post(session._headers, {"method": "notifications/initialized"})
    return session


def _mirrored(schema: Any, arguments: Any) -> dict[str, str]:
    """The arguments that the schema marks with `x-mcp-header`, as headers."""
    properties = schema.get("properties") if isinstance(schema, dict) else None
    if not isinstance(properties, dict) or not isinstance(arguments, dict):
        return {}
    headers: dict[str, str] = {}
    for key, value in arguments.items():
        inner = properties.get(key)
        name = inner.get("x-mcp-header") if isinstance(inner, dict) else None
        if isinstance(value, dict):
            headers |= _mirrored(inner, value)
        elif isinstance(name, str) and HEADER_NAME.fullmatch(name) and isinstance(value, str | int | float):
            headers[f"Mcp-Param-{name}"] = encode_header(str(value).lower() if isinstance(value, bool) else str(value))
    return headers
