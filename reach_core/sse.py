"""Reads server-sent events from an outbound reply."""

import codecs
import contextlib
from collections.abc import AsyncIterator

import aiohttp

from reach_core.outbound import ReplyTooLarge, Spool


class Reader:
    """One reader may go on with a later reply, after the stream was resumed from `last_id`."""

    def __init__(self, max_bytes: int) -> None:
        self.event = ""  # The name of the event just yielded, if it has one.
        self.last_id = ""
        self.retry_seconds = 0.0
        self._max_bytes = max_bytes
        self._size = 0

    async def read(self, response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        """The data of each event. The cap is on the whole stream."""
        data: list[bytes] = []
        # An event that is cut off leaves no trace, so that a resumed stream sends it again.
        self.event, event_id, start = "", self.last_id, codecs.BOM_UTF8
        async for line in self._lines(response):
            line, start = line.removeprefix(start), b""
            name, _, value = line.partition(b":")
            value = value.removeprefix(b" ")
            if not line:
                self.last_id = event_id
                if data:
                    yield b"\n".join(data)
                data, self.event = [], ""
            elif name == b"event":
                self.event = value.decode(errors="replace")
            elif name == b"data":
                data.append(value)
            elif name == b"id" and b"\0" not in value:
                event_id = value.decode(errors="replace")
            elif name == b"retry" and value.isdigit():
                self.retry_seconds = int(value[:9]) / 1000

    async def _lines(self, response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        after_return = False
        with contextlib.closing(Spool()) as begun:
            while chunk := await response.content.readany():
                self._size += len(chunk)
                if self._size > self._max_bytes:
                    raise ReplyTooLarge.over(self._max_bytes)
                pieces = (chunk.removeprefix(b"\n") if after_return else chunk).splitlines(keepends=True)
                after_return = chunk.endswith(b"\r")
                del chunk
                pieces.reverse()
                while pieces:
                    ended = pieces[-1].endswith((b"\n", b"\r"))
                    begun.add(pieces.pop())
                    if ended:
                        line = begun.whole().rstrip(b"\r\n")
                        begun.close()
                        yield line
                await begun.take_turns(response)
