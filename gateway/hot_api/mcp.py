from typing import Any
from urllib.parse import urlsplit

from django.conf import settings

from dispatch.callers import AGENT, LEASE, Caller
from gateway.mcp_server import envelope, methods
from gateway.mcp_server.envelope import RpcError
from reach_core import jsonrpc, origins
from reach_core.errors import Forbidden, InvalidRequest
from reach_core.hot import Request, Response, hot
from reach_core.hot.messages import parse_json

_MAX_BATCH = 100
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


@hot("POST", "/mcp", tokens=(AGENT, LEASE))
async def mcp(request: Request, caller: Caller) -> Response:
    if origin := request.header(b"origin"):
        _check_origin(origin)
    try:
        body = parse_json(await request.read())
    except InvalidRequest as error:
        return Response(_error(None, RpcError(jsonrpc.PARSE_ERROR, error.message)), 400)
    if isinstance(body, list) and len(body) > _MAX_BATCH:
        refusal = RpcError(jsonrpc.INVALID_REQUEST, f"The batch is over the limit of {_MAX_BATCH} messages.")
        return Response(_error(None, refusal), 400)
    # Only the revision that sends no version header has batches.
    if isinstance(body, list) and body and request.header(b"mcp-protocol-version") < "2025-06":
        answers = [answer for raw in body if (answer := (await _answer(raw, caller, request))[1])]
        return Response(answers) if answers else Response(b"", 202)
    status, answer = await _answer(body, caller, request)
    return Response(answer or b"", status)


async def _answer(raw: Any, caller: Caller, request: Request) -> tuple[int, dict[str, Any] | None]:
    try:
        message = envelope.read(raw, request)
        if message is None:
            return 202, None
        result = await methods.answer(message, caller, request)
    except RpcError as error:
        return error.status, _error(envelope.id_of(raw), error)
    if message.stateless:
        result["resultType"] = "complete"
    return 200, {"jsonrpc": "2.0", "id": raw["id"], "result": result}


def _error(id: str | int | None, error: RpcError) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "id": id, "error": error.error}


def _check_origin(origin: str) -> None:
    if origins.is_among(origin, (settings.REACH_PUBLIC_URL, *settings.REACH_MCP_ORIGINS)):
        return
    try:
        local = all(urlsplit(url).hostname in _LOOPBACK for url in (origin, settings.REACH_PUBLIC_URL))
    except ValueError:
        local = False
    if not local:
        raise Forbidden("Pages of this origin may not use /mcp. REACH_MCP_ORIGINS lists those that may.")
