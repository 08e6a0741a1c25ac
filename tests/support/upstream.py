"""A real HTTP server on loopback that plays tools, receivers and platforms."""

import asyncio
import inspect
import json
import threading
from dataclasses import dataclass

import pytest
from aiohttp import web


@dataclass
class Seen:
    method: str
    path: str
    target: str  # Path and query, as they were sent.
    query: object
    headers: object
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Upstream:
    def __init__(self):
        self.seen = []
        self._replies = {}
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()

    def on(self, path, reply, status=200, headers=None):
        """Answer at `path`, or anywhere for "*", and return the URL.

        `reply` is JSON data, bytes, or a function (plain or async) that takes aiohttp's request and
        returns JSON data or an aiohttp response.
        """
        self._replies[path] = (reply, status, headers)
        return self.url + path

    async def _start(self):
        server = web.Server(self._handle, handler_cancellation=True, access_log=None, request_factory=self._request)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    def _request(self, *parts):
        return web.BaseRequest(*parts, self._loop, client_max_size=1 << 26)

    async def _handle(self, request):
        body = await request.read()
        self.seen.append(Seen(request.method, request.path, request.raw_path, request.query, request.headers, body))
        missing = ({"error": "no such path"}, 404, None)
        reply, status, headers = self._replies.get(request.path) or self._replies.get("*", missing)
        if callable(reply):
            reply = reply(request)
            reply = await reply if inspect.isawaitable(reply) else reply
        if isinstance(reply, web.StreamResponse):
            return reply
        body = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        return web.Response(body=body, status=status, headers={"Content-Type": "application/json", **(headers or {})})

    def close(self):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)


@pytest.fixture
def upstream():
    server = Upstream()
    yield server
    server.close()
