"""A TCP relay in front of the test's server, which loses replies and goes down on request."""

import asyncio
import contextlib
from urllib.parse import urlsplit

from reach_sdk.blocking import background_loop


class Relay:
    def __init__(self, server):
        self.requests = []  # First lines.
        self.lose_reply_to = []  # Each entry loses the reply to one request that contains it.
        self.down = False
        self._port = urlsplit(server).port
        self._writers = set()
        self._listener = self._run(asyncio.start_server(self._connect, "127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.sockets[0].getsockname()[1]}"

    def cut(self):
        """Break every open connection."""

        async def abort():
            for writer in self._writers:
                writer.transport.abort()

        self._run(abort())

    def close(self):
        background_loop().call_soon_threadsafe(self._listener.close)
        self.cut()

    def _run(self, work):
        return asyncio.run_coroutine_threadsafe(work, background_loop()).result()

    async def _connect(self, from_client, to_client):
        if self.down:
            to_client.transport.abort()
            return
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self._port)
        self._writers |= {to_client, to_server}
        losing = False

        def asked(data):
            nonlocal losing
            if data.startswith((b"GET ", b"POST ")):
                self.requests.append(data.split(b"\r\n")[0].decode())
            if mark := next((mark for mark in self.lose_reply_to if mark.encode() in data), None):
                self.lose_reply_to.remove(mark)
                losing = True
            return True

        async def pump(reader, writer, passes):
            with contextlib.suppress(OSError):
                while (data := await reader.read(1 << 16)) and passes(data):
                    writer.write(data)
            writer.close()

        await asyncio.gather(pump(from_client, to_server, asked), pump(from_server, to_client, lambda _: not losing))
        self._writers -= {to_client, to_server}
