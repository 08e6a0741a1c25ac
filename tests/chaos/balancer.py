"""One address for several web processes. It repeats nothing: a broken connection is the client's to deal with."""

import asyncio
import contextlib
import threading
from collections import deque

import uvloop


class Balancer:
    def __init__(self, ports):
        self._ports = deque(ports)
        self._loop = uvloop.new_event_loop()
        self._server = self._loop.run_until_complete(asyncio.start_server(self._connect, "127.0.0.1", 0, backlog=1024))
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        self._open = set()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    async def _connect(self, reader, writer):
        self._open.add(asyncio.current_task())
        self._ports.rotate()
        with contextlib.closing(writer), contextlib.suppress(asyncio.CancelledError):
            for port in list(self._ports):
                with contextlib.suppress(OSError):
                    web_reader, web_writer = await asyncio.open_connection("127.0.0.1", port)
                    await asyncio.gather(_pipe(reader, web_writer), _pipe(web_reader, writer))
                    break
        self._open.discard(asyncio.current_task())

    async def _close(self):
        self._server.close()
        for connection in self._open:
            connection.cancel()
        await asyncio.gather(*self._open)

    def close(self):
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)


async def _pipe(reader, writer):
    with contextlib.closing(writer), contextlib.suppress(OSError, RuntimeError):
        while data := await reader.read(65536):
            writer.write(data)
