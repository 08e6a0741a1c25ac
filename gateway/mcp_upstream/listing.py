"""Asks an MCP server for its tools."""

from collections.abc import Mapping
from typing import Any

from gateway.credentials import Auth
from gateway.mcp_upstream import sessions
from gateway.mcp_upstream.wire import Answer, Link
from reach_core import jsonio, outbound
from reach_core.errors import ReachError

SECONDS = 30
MAX_TOOLS = 5000
_MAX_BYTES = 30_000_000


class ListingFailed(ReachError):
    code = "mcp_server_failed"
    status = 502


class ListingDenied(ListingFailed):
    """The server is up, and wants another credential."""


async def list_tools(url: str, auth: Auth, headers: Mapping[str, str]) -> list[dict[str, Any]]:
    link = Link(outbound.encoded(url), auth, dict(headers), SECONDS, _MAX_BYTES)
    try:
        session = await sessions.open_session(link)
        try:
            return await _pages(session, link)
        finally:
            await session.close()
    except outbound.OutboundError as error:
        raise ListingFailed(f"The MCP server cannot be reached. {error.message}") from None
    except sessions.Refused as refusal:
        raise _failure(refusal.answer, auth) from None


async def _pages(session: sessions.Session, link: Link) -> list[dict[str, Any]]:
    tools: dict[str, dict[str, Any]] = {}
    params: dict[str, Any] = {}
    while True:
        answer = await session.ask(link, "tools/list", params)
        if answer.result is None or not isinstance(answer.result.get("tools"), list):
            raise sessions.Refused(answer)
        page = link.auth.redact(jsonio.dumps(answer.result["tools"]))
        link.max_bytes -= len(page)
        for tool in jsonio.loads(page):
            if isinstance(tool, dict) and isinstance(tool.get("name"), str):
                tools.setdefault(tool["name"], tool)
        if len(tools) > MAX_TOOLS:
            raise ListingFailed(f"The MCP server lists more than the limit of {MAX_TOOLS:,} tools.")
        if not (cursor := answer.result.get("nextCursor")):
            return list(tools.values())
        if cursor == params.get("cursor"):
            raise ListingFailed("The MCP server's list of tools never ends: it repeats its cursor.")
        params = {"cursor": cursor}


def _failure(answer: Answer, auth: Auth) -> ListingFailed:
    status = answer.reply.status
    if status in (401, 403):
        return ListingDenied(f"The MCP server answered {status}: it needs a credential that it accepts.")
    if answer.error:
        said = auth.redact(jsonio.dumps(answer.error.get("message"))).decode()[:300]
        return ListingFailed(f"The MCP server refused to list its tools: {said}.")
    return ListingFailed(
        f"The URL answered {status}, with no MCP result. Give the server's Streamable HTTP endpoint, which "
        "usually ends in /mcp."
    )
