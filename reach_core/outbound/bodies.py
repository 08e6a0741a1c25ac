"""Reads replies' bodies in bounded memory, however many arrive at once."""

import asyncio
import contextlib
import tempfile
import zlib
from typing import IO

import aiohttp

from reach_core.outbound.errors import OutboundError, ReplyTooLarge

MAX_REPLY_BYTES = 10_000_000
_SMALL_BYTES = 32_000  # A body this small stays in memory, whatever else is arriving.
_LARGE_BYTES = 1_000_000  # A larger one never does.
_UNFINISHED_BYTES = 8_000_000  # What those in between share.
_PACKINGS = frozenset({"gzip", "deflate", "br", "zstd"})  # Only the first is asked for.
_GZIP_MEMBERS = 1024

_unfinished_bytes = 0
_turn_to_read, _turn_to_inflate = asyncio.Lock(), asyncio.Lock()


class Spool:
    """Bytes that are not needed yet. Many of them lie in a temporary file, so a stalled reply holds no memory."""

    __slots__ = ("_chunks", "_file", "size")

    def __init__(self) -> None:
        self._chunks: list[bytes] = []
        self._file: IO[bytes] | None = None
        self.size = 0

    def add(self, chunk: bytes) -> None:
        global _unfinished_bytes
        self._chunks.append(chunk)
        self.size += len(chunk)
        _unfinished_bytes += len(chunk)
        if self.size > _SMALL_BYTES and (
            self._file or self.size > _LARGE_BYTES or _unfinished_bytes > _UNFINISHED_BYTES
        ):
            try:
                self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
                self._file.writelines(self._chunks)
                self._file.flush()
            except OSError as error:
                raise OutboundError(
                    f"The gateway cannot set a large reply aside: {error.strerror}.", sent=True
                ) from None
            self._forget_chunks()

    async def take_turns(self, response: aiohttp.ClientResponse) -> None:
        """Of the replies on disk, one chunk is read in each round of the loop. No turn waits for an upstream."""
        if self._file:
            transport = response.connection and response.connection.transport
            paused = transport if transport and transport.is_reading() else None
            if paused:
                paused.pause_reading()
            async with _turn_to_read:
                await asyncio.sleep(0)
            if paused and not paused.is_closing():
                paused.resume_reading()

    def whole(self) -> bytes:
        if not self._file:
            return b"".join(self._chunks)
        self._file.seek(0)
        return self._file.read()

    def close(self) -> None:
        self._forget_chunks()
        if self._file:
            with contextlib.suppress(OSError):  # It would try again to write what did not fit.
                self._file.close()
        self._file, self.size = None, 0

    def _forget_chunks(self) -> None:
        global _unfinished_bytes
        _unfinished_bytes -= sum(map(len, self._chunks))
        self._chunks.clear()


async def read(response: aiohttp.ClientResponse, max_bytes: int = MAX_REPLY_BYTES) -> bytes:
    """The whole body. Of a `stream`, aiohttp decompresses only as much as is read."""
    content = response.content
    if content.is_eof() and content.total_bytes <= min(max_bytes, _SMALL_BYTES):
        return content.read_nowait()
    spool = Spool()
    try:
        while chunk := await content.readany():
            if max(spool.size + len(chunk), response.content_length or 0) > max_bytes:
                raise ReplyTooLarge.over(max_bytes)
            spool.add(chunk)
            del chunk
            await spool.take_turns(response)
        return spool.whole()
    finally:
        spool.close()


def _inflated(packed: bytes, encoding: str, max_bytes: int) -> bytes | None:
    """None if it is longer than `max_bytes`."""
    if encoding not in ("gzip", "deflate"):
        raise zlib.error
    # Some servers send deflate without zlib's header.
    window = zlib.MAX_WBITS + 16 if encoding == "gzip" else zlib.MAX_WBITS * (1 if packed[0] & 0xF == 8 else -1)
    parts, left = [], max_bytes + 1
    for _ in range(_GZIP_MEMBERS):
        member = zlib.decompressobj(window)
        parts.append(member.decompress(packed, left))
        if not (left := left - len(parts[-1])):
            return None
        if not member.eof:
            break
        if not (packed := member.unused_data.lstrip(b"\0")):
            return b"".join(parts)
    raise zlib.error


async def read_decoded(response: aiohttp.ClientResponse, max_bytes: int) -> bytes:
    """A compressed body arrives whole first. aiohttp would hold half a megabyte for each that it is decompressing."""
    packed = await read(response, max_bytes)
    if not packed or (encoding := response.headers.get("Content-Encoding", "").lower()) not in _PACKINGS:
        return packed
    if (body := _inflated(packed, encoding, min(max_bytes, _LARGE_BYTES))) is None:
        with contextlib.closing(Spool()) as spool:
            spool.add(packed)
            del packed
            async with _turn_to_inflate:
                await asyncio.sleep(0)
            body = _inflated(spool.whole(), encoding, max_bytes)
    if body is None:
        raise ReplyTooLarge.over(max_bytes)
    return body
