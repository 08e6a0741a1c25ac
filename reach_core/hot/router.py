"""The ASGI application that serves the hot routes and passes every other request on."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from reach_core import shapes
from reach_core.errors import STORE_DOWN, InvalidRequest, NotFound, ReachError, StoreUnavailable
from reach_core.hot.messages import (
    ClientGone,
    EventStream,
    Receive,
    Request,
    Response,
    Scope,
    Send,
    check_body_size,
    parse_json,
)
from reach_core.hot.table import TABLE, HotRoute

T = TypeVar("T")
logger = logging.getLogger(__name__)

Application = Callable[[Scope, Receive, Send], Awaitable[None]]
# Takes the Authorization header, the kinds of token allowed, and whether the route fences a lease itself.
Authenticate = Callable[[str, tuple[str, ...], bool], Awaitable[Any]]


class HotRouter:
    def __init__(self, authenticate: Authenticate, otherwise: Application) -> None:
        self._authenticate = authenticate
        self._otherwise = otherwise
        self._fixed = {(route.method, route.path): route for route in TABLE if "{" not in route.path}
        self._patterned = [route for route in TABLE if "{" in route.path]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        reply: Response | EventStream
        try:
            check_body_size(int(request.header(b"content-length") or 0))
            found = self._find(scope["method"], scope["path"])
            if found is None:
                await self._pass_on(request, send)
                return
            reply = await self._handle(request, *found)
        except ClientGone:
            return
        except ReachError as error:
            reply = Response.of_error(error)
        except STORE_DOWN as error:
            logger.warning("A store cannot be reached: %s", error)
            reply = Response.of_error(StoreUnavailable())
        except Exception:
            logger.exception("%s %s failed", scope["method"], scope["path"])
            reply = Response.of_error(ReachError("The server failed. The cause is in its log."))
        if isinstance(reply, Response):
            await reply.send(send)
            return
        try:
            await request.read()
            await _while_connected(request, reply.send(send))
        except (ClientGone, *STORE_DOWN):
            return  # The reader resumes from its last event.

    def _find(self, method: str, path: str) -> tuple[HotRoute, dict[str, str]] | None:
        if fixed := self._fixed.get((method, path)):
            return fixed, {}
        for route in self._patterned:
            if route.method == method and (match := route.pattern.fullmatch(path)):
                return route, match.groupdict()
        return None

    async def _pass_on(self, request: Request, send: Send) -> None:
        # Django would spool a chunked body of any size to disk.
        pending = [{"type": "http.request", "body": await request.read()}]

        async def receive() -> Any:
            return pending.pop() if pending else await request.receive()

        await self._otherwise(request.scope, receive, send)

    async def _handle(self, request: Request, route: HotRoute, path: dict[str, str]) -> Response | EventStream:
        caller = None
        if route.tokens:
            caller = await self._authenticate(request.header(b"authorization"), route.tokens, route.fences)
        given: dict[str, Any] = {}
        for name, shape in route.parameters.items():
            if name == "request":
                given[name] = request
            elif name == "caller":
                given[name] = caller
            elif name == "body":
                given[name] = shapes.convert(parse_json(await request.read() or b"{}"), shape)
            elif name == "query":
                query = dict(parse_qsl(request.scope["query_string"].decode(errors="replace")))
                given[name] = shapes.convert(query, shape, strict=False)
            else:
                given[name] = _path_value(path[name], shape)
        if not route.waits:
            return await route.handler(**given)
        await request.read()
        return await _while_connected(request, route.handler(**given))


def _path_value(text: str, shape: Any) -> Any:
    try:
        return text if shape is str else shapes.convert(text, shape, strict=False)
    except InvalidRequest:
        raise NotFound(f"Nothing has the id `{text[:100]}`.") from None


async def _while_connected(request: Request, work: Awaitable[T]) -> T:
    """The body has been read, so the only message still to come is the client's disconnect."""
    gone = asyncio.ensure_future(request.receive())

    def expire(_: object) -> None:
        if not gone.cancelled() and not done:
            connected.reschedule(0)

    done = False
    try:
        async with asyncio.timeout(None) as connected:
            gone.add_done_callback(expire)
            return await work
    except TimeoutError:
        if connected.expired():
            raise ClientGone from None
        raise
    finally:
        done = True
        gone.cancel()
