"""The agent card and the JSON-RPC binding."""

import contextlib
from collections.abc import AsyncGenerator
from typing import Any
from urllib.parse import parse_qs

from dispatch.callers import TENANT, Caller
from reach_core import jsonrpc, shapes
from reach_core.errors import ReachError
from reach_core.hot import EventStream, Request, Response, ServerEvent, hot
from reach_core.hot.messages import parse_json
from reach_site.a2a import cards, methods, wire
from reach_site.a2a.wire import RpcError


@hot("GET", "/.well-known/agent-card.json", tokens=())
@hot("GET", "/a2a/.well-known/agent-card.json", tokens=())
async def public_card(request: Request) -> Response:
    return await skill_card(request, "")


@hot("GET", "/a2a/{skill}/.well-known/agent-card.json", tokens=())
async def skill_card(request: Request, skill: str) -> Response:
    """It repeats the name in the URL, whether or not anybody has that skill."""
    return Response(cards.card(request, skill), headers={"Cache-Control": "private, max-age=300"})


@hot("POST", "/a2a", tokens=(TENANT,), waits=True)
async def call(request: Request, caller: Caller) -> Response | EventStream:
    return await call_skill(request, caller, "")


@hot("POST", "/a2a/{skill}", tokens=(TENANT,), waits=True)
async def call_skill(request: Request, caller: Caller, skill: str) -> Response | EventStream:
    head: dict[str, Any] = {"jsonrpc": "2.0", "id": None}
    number = jsonrpc.PARSE_ERROR
    try:
        body = parse_json(await request.read())
        number = jsonrpc.INVALID_REQUEST
        envelope = shapes.convert(body, wire.Envelope)
        head["id"], number = envelope.id, jsonrpc.INVALID_PARAMS
        _check_version(request)
        if envelope.method not in methods.METHODS:
            hint = shapes.did_you_mean(envelope.method, methods.METHODS)
            raise RpcError(jsonrpc.METHOD_NOT_FOUND, f"There is no method `{envelope.method[:100]}`.{hint}")
        shape, method = methods.METHODS[envelope.method]
        result = await method(
            methods.Visit(request, caller.tenant, skill), shapes.convert(envelope.params or {}, shape)
        )
    except ReachError as error:
        # A full queue keeps its status and Retry-After, which clients and proxies know how to obey.
        passing = error.status == 429 or error.status >= 500
        number = error.number if isinstance(error, RpcError) else jsonrpc.INTERNAL_ERROR if passing else number
        reply = {**head, "error": {"code": number, "message": error.message}}
        return Response(reply, error.status if passing else 200, error.headers)
    return Response({**head, "result": result}) if isinstance(result, dict) else EventStream(_events(head, result))


def _check_version(request: Request) -> None:
    query = parse_qs(request.scope["query_string"].decode(errors="replace"))
    version = request.header(b"a2a-version") or query.get("A2A-Version", ["0.3"])[0]
    if version.split(".")[:2] != ["1", "0"]:
        raise RpcError(
            wire.VERSION_NOT_SUPPORTED, f"This endpoint speaks A2A 1.0, not {version[:20]}. Send `A2A-Version: 1.0`."
        )


async def _events(head: dict[str, Any], stream: methods.Stream) -> AsyncGenerator[list[ServerEvent], None]:
    async with contextlib.aclosing(stream):
        async for results in stream:
            yield [ServerEvent({**head, "result": result}) for result in results]
