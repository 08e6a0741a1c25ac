"""What both sockets do: check who is there and from where, push until the end, and say why they close."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from typing import Annotated, Any
from urllib.parse import parse_qsl

import msgspec
from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings

from dispatch import callers
from notify.sockets import tokens
from reach_core import jsonio, origins, runtime, shapes
from reach_core.errors import STORE_DOWN, Forbidden, ReachError, for_caller
from reach_core.hot import Response
from registry import lookups

logger = logging.getLogger(__name__)

Seq = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
_DONE, _RESTARTING = 1000, 1012
_ERRORS = 4000  # Plus the HTTP status.


class _Query(shapes.Shape):
    token: str = ""
    after: Seq | None = None


class PushingSocket(AsyncWebsocketConsumer):
    # Hints reach it through the process's one channel.
    channel_layer_alias = ""

    tenant_id: int
    permit: tokens.Permit | None = None  # None for a tenant's key.
    query: _Query
    _pushing: asyncio.Task[None] | None = None

    async def authorise(self) -> None:
        """Raise unless `tenant_id` and `permit` may have what was asked for."""

    def frames(self) -> AsyncGenerator[Iterable[Any], None]:
        """What to send. It yields every few seconds, if only an empty list."""
        raise NotImplementedError

    async def connect(self) -> None:
        try:
            query = dict(parse_qsl(self.scope["query_string"].decode(errors="replace")))
            self.query = shapes.convert(query, _Query, strict=False)
            await self._authenticate()
            self._check_origin()
            await self.authorise()
        except (ReachError, *STORE_DOWN) as error:
            await self._refuse(for_caller(error))
            return
        await self.accept()
        self._pushing = asyncio.create_task(self._push())

    async def disconnect(self, code: int) -> None:
        if self._pushing is not None:
            self._pushing.cancel()

    async def say(self, frame: Any) -> None:
        await self.send(jsonio.dumps(frame).decode())

    def _header(self, name: bytes) -> str:
        return dict(self.scope["headers"]).get(name, b"").decode("latin-1")

    async def _authenticate(self) -> None:
        authorization = self._header(b"authorization")
        token = self.query.token or authorization.partition(" ")[2].strip()
        # A key is never taken from the URL, which proxies log.
        if not (self.query.token or token.startswith(tokens.PREFIX)):
            self.tenant_id = (await callers.authenticate(authorization, (callers.TENANT,))).tenant.pk
            return
        self.permit = tokens.read(token)
        self.tenant_id = self.permit.tenant_id
        if (tenant := (await lookups.tenants()).get(self.tenant_id)) and not tenant.enabled:
            raise Forbidden("This tenant is disabled.", code="tenant_disabled")

    def _check_origin(self) -> None:
        allowed = [
            settings.REACH_PUBLIC_URL,
            *settings.REACH_SOCKET_ORIGINS,
            *(self.permit.origins if self.permit else ()),
        ]
        if (origin := self._header(b"origin")) and not origins.is_among(origin, allowed):
            raise Forbidden(
                f"The origin {origin[:300]} is not among the token's `origins` or in REACH_SOCKET_ORIGINS.",
                code="origin_refused",
            )

    async def _refuse(self, error: ReachError) -> None:
        reply = Response.of_error(error)
        start: Any = {"type": "websocket.http.response.start", "status": reply.status, "headers": reply.headers}
        await self.base_send(start)
        await self.base_send({"type": "websocket.http.response.body", "body": reply.body, "more_body": False})

    async def _push(self) -> None:
        try:
            error = await self._until_the_end()
            if error is not None:
                await self.say({"type": "error", "error": error.body})
            await self.close(_ERRORS + error.status if error else _RESTARTING if runtime.stopping.is_set() else _DONE)
        except (OSError, RuntimeError):
            logger.debug("A socket's reader left first")

    async def _until_the_end(self) -> ReachError | None:
        try:
            lasts = asyncio.timeout(self.permit.expires - time.time() if self.permit else None)
            async with lasts, aclosing(self.frames()) as batches:
                async for frames in batches:
                    await self._authenticate()  # The key may have been revoked since.
                    for frame in frames:
                        await self.say(frame)
        except TimeoutError:
            return tokens.TokenExpired()
        except (ReachError, *STORE_DOWN) as error:
            return for_caller(error)
        return None
