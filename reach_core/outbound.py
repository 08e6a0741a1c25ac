"""The one way out. Every request has a total deadline and a cap on decoded bytes, keeps no cookie and
follows no redirect. A tenant's URL is `guarded`: it connects only to allowed addresses.

aiohttp is used directly: going through httpx costs about four times the CPU for each request.
Callers bound their own concurrency, per tool or per endpoint, so one that hangs cannot use up another's
connections to the same host.
"""

import asyncio
import contextlib
import socket
import tempfile
import zlib
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import dataclass, field
from typing import IO, Any

import aiohttp
from aiohttp.abc import AbstractResolver
from django.conf import settings
from yarl import URL

from reach_core import addresses, runtime

MAX_REPLY_BYTES = 10_000_000
_CONNECTIONS_PER_DESTINATION = 2000
_SMALL_BYTES = 32_000  # A body this small stays in memory, whatever else is arriving.
_LARGE_BYTES = 1_000_000  # A larger one never does.
_UNFINISHED_BYTES = 8_000_000  # What those in between share.
_READ_AHEAD_BYTES = 120_000  # aiohttp stops reading at twice this, which one full read of a socket passes.
_PACKINGS = frozenset({"gzip", "deflate", "br", "zstd"})  # Only the first is asked for.
_GZIP_MEMBERS = 1024
_IDLE_SECONDS = 4  # Under the 5 s after which common servers close an idle connection.


@dataclass(slots=True)
class Request:
    method: str
    url: str  # Sent as it is, so already percent-encoded: see `encoded`.
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    body: bytes | None = None


@dataclass(slots=True)
class Reply:
    status: int
    headers: Mapping[str, str]  # Looked up in any case.
    body: bytes


class OutboundError(Exception):
    """`sent` is false only if the other side cannot have seen the request. No message holds the URL."""

    def __init__(self, message: str, *, sent: bool) -> None:
        super().__init__(message)
        self.message = message
        self.sent = sent


class TimedOut(OutboundError):
    pass


class ReplyTooLarge(OutboundError):
    @classmethod
    def over(cls, max_bytes: int) -> "ReplyTooLarge":
        return cls(f"The reply is larger than the limit of {max_bytes:,} bytes.", sent=True)


class AddressRefused(OutboundError):
    pass


class _Refusal(OSError):
    pass


def encoded(url: str) -> str:
    """A URL as a person types it, made ready to send."""
    return str(URL(url))


def redirect_within_origin(url: str, reply: Reply) -> URL | None:
    """Where a reply to `url` points, unless that is another origin."""
    here = URL(url, encoded=True)
    try:
        there = here.join(URL(reply.headers["Location"]))
        same = (there.scheme, there.host, there.port, there.user) == (here.scheme, here.host, here.port, None)
    except (KeyError, ValueError):
        return None
    return there if same else None


def check_address(host: str, port: int | None = None) -> None:
    """Raise AddressRefused unless a tenant's URL may reach this numeric address."""
    if (host, port) == settings.REACH_DEMO_RECEIVER:
        return
    if not addresses.is_allowed(host, settings.REACH_WEBHOOK_ALLOW_NETWORKS):
        raise AddressRefused(
            f"{host} is not a public address. Tenants' URLs reach only public addresses, unless the "
            "operator lists the network in REACH_WEBHOOK_ALLOW_NETWORKS.",
            sent=False,
        )


def _guarded_socket(address: tuple[Any, ...]) -> socket.socket:
    # Called with the very address about to be connected to, so no DNS answer can slip past.
    family, kind, protocol, _, (host, port, *_) = address
    try:
        check_address(host, port)
    except AddressRefused as refusal:
        raise _Refusal(0, refusal.message) from None
    return socket.socket(family, kind, protocol)


def resolver() -> AbstractResolver:
    return aiohttp.ThreadedResolver()


class _Connector(aiohttp.TCPConnector):
    async def connect(self, req: Any, traces: Any, timeout: Any) -> Any:
        connection = await super().connect(req, traces, timeout)
        _connected.add(asyncio.current_task())
        return connection


_connected: set[asyncio.Task[Any] | None] = set()  # The tasks whose request has got its connection.
_sessions: dict[bool, aiohttp.ClientSession] = {}
_unfinished_bytes = 0
_turn_to_read, _turn_to_inflate = asyncio.Lock(), asyncio.Lock()


def _session(guarded: bool) -> aiohttp.ClientSession:
    if guarded not in _sessions:
        session = _sessions[guarded] = aiohttp.ClientSession(
            connector=_Connector(
                limit=0,
                limit_per_host=_CONNECTIONS_PER_DESTINATION,
                keepalive_timeout=_IDLE_SECONDS,
                resolver=resolver(),
                socket_factory=_guarded_socket if guarded else None,
            ),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None),
            headers={"User-Agent": "agent-reach", "Accept-Encoding": "gzip"},
            skip_auto_headers=["Content-Type"],  # It would call a POST with no body application/octet-stream.
            read_bufsize=_READ_AHEAD_BYTES,
            max_line_size=65536,
            max_field_size=65536,
        )
        # aiohttp would resend a GET, PUT or DELETE whose connection dropped. Only the caller knows if it may.
        session._retry_connection = False
    return _sessions[guarded]


@contextlib.contextmanager
def _own_errors(seconds: float) -> Iterator[None]:
    task = asyncio.current_task()
    try:
        yield
    except TimeoutError:
        sent = task in _connected
        what = "No complete reply" if sent else "No connection"
        raise TimedOut(f"{what} within {seconds:.3g} s.", sent=sent) from None
    except aiohttp.ClientConnectorError as error:
        cause = error.os_error
        if isinstance(cause, _Refusal) or "REACH_WEBHOOK_ALLOW_NETWORKS" in str(cause):
            raise AddressRefused(cause.strerror or str(cause), sent=False) from None
        raise OutboundError(f"Cannot connect to {error.host}: {cause.strerror or cause}.", sent=False) from None
    except aiohttp.InvalidURL:
        raise OutboundError("The URL is not valid.", sent=False) from None
    except (aiohttp.ClientPayloadError, zlib.error):
        raise OutboundError("The reply was cut off or could not be decoded.", sent=True) from None
    except (aiohttp.ClientError, OSError) as error:
        raise OutboundError(f"The connection failed ({type(error).__name__}).", sent=task in _connected) from None
    finally:
        _connected.discard(task)


def _start(request: Request, guarded: bool, *, inflate: bool) -> Any:
    try:
        url = URL(request.url, encoded=True)
    except ValueError:
        raise aiohttp.InvalidURL("") from None
    return _session(guarded).request(
        request.method, url, headers=request.headers, data=request.body, allow_redirects=False, auto_decompress=inflate
    )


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


async def _read_packed(response: aiohttp.ClientResponse, encoding: str, max_bytes: int) -> bytes:
    """It arrives whole first. aiohttp would hold half a megabyte for each reply that it is decompressing."""
    packed = await read(response, max_bytes)
    if not packed:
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


async def send(request: Request, *, seconds: float, max_bytes: int = MAX_REPLY_BYTES, guarded: bool = False) -> Reply:
    with _own_errors(seconds):
        async with asyncio.timeout(seconds), _start(request, guarded, inflate=False) as response:
            if (encoding := response.headers.get("Content-Encoding", "").lower()) in _PACKINGS:
                return Reply(response.status, response.headers, await _read_packed(response, encoding, max_bytes))
            return Reply(response.status, response.headers, await read(response, max_bytes))


@contextlib.asynccontextmanager
async def stream(
    request: Request, *, seconds: float, guarded: bool = False
) -> AsyncIterator[tuple[aiohttp.ClientResponse, asyncio.Timeout]]:
    """For a reply that is read as it comes. The reader caps what it keeps, and may move the deadline."""
    with _own_errors(seconds):
        async with asyncio.timeout(seconds) as deadline, _start(request, guarded, inflate=True) as response:
            yield response, deadline


@runtime.on_close
async def close() -> None:
    while _sessions:
        await _sessions.popitem()[1].close()
