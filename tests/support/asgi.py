"""Serves another project's ASGI application on loopback, as an upstream."""

import asyncio
import socket
import threading

import uvicorn

from tests.support.waiting import eventually


class Served:
    """`build` is an async function that takes the URL and returns the application."""

    def __init__(self, build, port=0):
        listener = socket.create_server(("127.0.0.1", port))
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self._server = None
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(build, listener)), daemon=True)
        self._thread.start()
        eventually(lambda: self._server and self._server.started)

    async def _serve(self, build, listener):
        config = uvicorn.Config(
            await build(self.url), log_config=None, interface="asgi3", ws="none", timeout_graceful_shutdown=0.1
        )
        self._server = uvicorn.Server(config)
        await self._server.serve([listener])

    def stop(self):
        self._server.should_exit = True
        self._thread.join()
