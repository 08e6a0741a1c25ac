"""The MCP methods."""

import bisect
from typing import Any

from dispatch.callers import Caller
from gateway import arguments, catalogue, history, reading, search
from gateway.mcp_protocol import HANDSHAKES, HEADER_MISMATCH, IMPLEMENTATION, STATELESS
from gateway.mcp_server import listing, results
from gateway.mcp_server.envelope import Message, RpcError
from gateway.mcp_server.names import CALL, MORE, SEARCH, names
from gateway.outcomes import CallReply, Status
from gateway.pipeline import CallRequest, Pipeline
from reach_core import shapes
from reach_core.errors import Conflict, InvalidRequest, NotFound
from reach_core.hot import Request
from reach_core.jsonrpc import INVALID_PARAMS, METHOD_NOT_FOUND
from registry import lookups
from registry.models import Agent, Tool

_CAPABILITIES: dict[str, Any] = {"tools": {}}
_CACHING = {"ttlMs": 1000, "cacheScope": "private"}
_PAGE = 1000
_WAIT_FOR_PENDING = 20  # Seconds: under the minute after which clients commonly give up.


async def answer(message: Message, caller: Caller, request: Request) -> dict[str, Any]:
    match message.method, message.stateless:
        case "tools/call", _:
            return await _call(message, caller, request)
        case "tools/list", stateless:
            return await _list(message, caller) | (_CACHING if stateless else {})
        case "server/discover", True:
            meta = {"io.modelcontextprotocol/serverInfo": IMPLEMENTATION}
            return {"supportedVersions": [STATELESS], "capabilities": _CAPABILITIES, "_meta": meta, **_CACHING}
        case "initialize", False:
            wanted = message.params.get("protocolVersion")
            version = wanted if wanted in HANDSHAKES else HANDSHAKES[0]
            return {"protocolVersion": version, "capabilities": _CAPABILITIES, "serverInfo": IMPLEMENTATION}
        case "ping", False:
            return {}
    # To an older client, a 404 would mean that its session has ended.
    status = 404 if message.stateless else 200
    raise RpcError(METHOD_NOT_FOUND, f"There is no method `{message.method[:100]}`.", status=status)


async def _list(message: Message, caller: Caller) -> dict[str, Any]:
    if caller.agent and caller.agent.tool_listing == Agent.ToolListing.SEARCH:
        return {"tools": listing.SEARCH_TOOLS}
    cursor = message.params.get("cursor") or ""
    if not isinstance(cursor, str):
        raise RpcError(INVALID_PARAMS, "`cursor` must be a string.")
    tools = await catalogue.tools(caller.tenant.pk, caller.agent)
    start = bisect.bisect_right(tools, cursor, key=lambda tool: tool.name)
    page = await _described(tools[start : start + _PAGE], caller)
    if start + _PAGE < len(tools):
        return {"tools": page, "nextCursor": tools[start + _PAGE - 1].name}
    return {"tools": [*page, listing.MORE_TOOL]}


async def _described(tools: list[Tool], caller: Caller) -> list[dict[str, Any]]:
    known = await names()
    return [listing.described(tool, caller.tenant.pk, known) for tool in tools]


async def _call(message: Message, caller: Caller, request: Request) -> dict[str, Any]:
    name, given = message.params.get("name"), message.params.get("arguments")
    given, select = {} if given is None else given, ""
    if not isinstance(name, str):
        raise RpcError(INVALID_PARAMS, "`name` must be a tool's name.")
    try:
        if name == MORE:
            return results.of_call(await _more(caller, _read(given, listing.More)))
        if name == SEARCH:
            wanted = _read(given, listing.Search)
            found = await search.find(caller.tenant.pk, caller.agent, wanted.query, wanted.limit)
            return {"content": [results.text(await _described(found, caller))], "isError": False}
        if indirect := name == CALL:
            inner = _read(given, listing.CallByName)
            name, given, select = inner.name, inner.arguments, inner.select
        real = (await names()).real(caller.tenant.pk, name) or name
        if message.stateless and not indirect:
            await _check_mirrored_headers(caller, real, given, request)
        asked = CallRequest.by(caller, real, given, "mcp", request)
        asked.select = select or None
        if isinstance(trace := message.meta.get("traceparent"), str):
            asked.traceparent = trace
        pipeline = Pipeline(asked)
        reply = await pipeline.run()
    except (InvalidRequest, NotFound, Conflict) as error:
        return results.failure(error.message)
    if reply.error and pipeline.call.tool_id is None and not indirect:
        raise RpcError(INVALID_PARAMS, reply.error.message, status=200)
    return results.of_call(reply)


def _read(given: Any, shape: type[shapes.T]) -> shapes.T:
    """A built-in tool's arguments. Models write null for those that they leave out, and quote numbers."""
    if isinstance(given, dict):
        given = {name: value for name, value in given.items() if value is not None}
    return shapes.convert(given, shape, strict=False)


async def _more(caller: Caller, wanted: listing.More) -> CallReply:
    call = await history.find(wanted.call_id, history.visible_to(caller), _WAIT_FOR_PENDING)
    if call.status != Status.OK or not (call.trimmed or call.select or wanted.select or wanted.offset):
        return CallReply.of(call)
    return await reading.more(caller, call.pk, select=wanted.select or None, offset=wanted.offset)


async def _check_mirrored_headers(caller: Caller, name: str, given: Any, request: Request) -> None:
    tool = await lookups.tool_named(caller.tenant.pk, name)
    if tool and listing.mirrors_headers(tool) and caller.agent and caller.agent.may_call(name):
        from mcp.shared.inbound import validate_mcp_param_headers

        headers = {key.decode("latin-1"): value.decode("latin-1") for key, value in request.scope["headers"]}
        if refusal := validate_mcp_param_headers(arguments.visible_schema(tool), given, headers):
            raise RpcError(HEADER_MISMATCH, refusal.message)
