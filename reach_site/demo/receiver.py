"""The demo tenant's webhook receiver. It checks signatures as any receiver should."""

import asyncio
import base64
import hmac
import json
import secrets
import time

from aiohttp import web

_TOLERANCE_S = 300


class Receiver:
    def __init__(self) -> None:
        self._key = secrets.token_bytes(32)
        self.secret = "whsec_" + base64.b64encode(self._key).decode()
        self._ended: asyncio.Queue[str] = asyncio.Queue(maxsize=1000)

    async def receive(self, request: web.Request) -> web.Response:
        body = await request.read()
        message_id, sent_at, signatures = (
            request.headers.get(f"webhook-{part}", "") for part in ("id", "timestamp", "signature")
        )
        signed = f"{message_id}.{sent_at}.".encode(errors="replace") + body
        expected = b"v1," + base64.b64encode(hmac.digest(self._key, signed, "sha256"))
        genuine = any(hmac.compare_digest(each, expected) for each in signatures.encode(errors="replace").split())
        if not genuine or abs(time.time() - int(sent_at)) > _TOLERANCE_S:
            return web.Response(status=401)
        if not self._ended.full():
            self._ended.put_nowait(json.loads(body)["data"].get("id"))
        return web.Response(status=204)

    async def hears_of(self, task_id: str, seconds: float) -> bool:
        try:
            async with asyncio.timeout(seconds):
                while await self._ended.get() != task_id:
                    pass
        except TimeoutError:
            return False
        return True
