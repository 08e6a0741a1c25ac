"""The one way out. Every request has a total deadline and a cap on decoded bytes, keeps no cookie and
follows no redirect. A tenant's URL is `guarded`: it connects only to allowed addresses.

aiohttp is used directly: going through httpx costs about four times the CPU for each request.
Callers bound their own concurrency, per tool or per endpoint, so one that hangs cannot use up another's
connections to the same host.
"""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import aiohttp
from aiohttp.abc import AbstractResolver
from django.conf import settings
from yarl import URL

from reach_core import addresses, runtime

MAX_REPLY_BYTES = 10_000_000
_CONNECTIONS_PER_DESTINATION = 2000
_LARGE_BYTES, _UNFINISHED_BYTES, _TURN_SECONDS = 250_000, 40_000_000, 0.3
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
_large_reply_turn = asyncio.Lock()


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
    except aiohttp.ClientPayloadError:
        raise OutboundError("The reply was cut off or could not be decoded.", sent=True) from None
    except (aiohttp.ClientError, OSError) as error:
        raise OutboundError(f"The connection failed ({type(error).__name__}).", sent=task in _connected) from None
    finally:
        _connected.discard(task)


def _start(request: Request, guarded: bool) -> Any:
    try:
        url = URL(request.url, encoded=True)
    except ValueError:
        raise aiohttp.InvalidURL("") from None
    return _session(guarded).request(
        request.method, url, headers=request.headers, data=request.body, allow_redirects=False
    )


async def read(response: aiohttp.ClientResponse, max_bytes: int = MAX_REPLY_BYTES) -> bytes:
    """The decoded body. aiohttp decompresses only as much as is read.

    Once this process holds many unfinished replies, the large ones are read one at a time.
    """
    global _unfinished_bytes
    chunks, size, end_turn = [], 0, None
    try:
        while chunk := await response.content.readany():
            chunks.append(chunk)
            size += len(chunk)
            _unfinished_bytes += len(chunk)
            if max(size, response.content_length or 0) > max_bytes:
                raise ReplyTooLarge.over(max_bytes)
            if size > _LARGE_BYTES and _unfinished_bytes > _UNFINISHED_BYTES and (not end_turn or end_turn.done()):
                end_turn = await _take_turn()
        return b"".join(chunks)
    finally:
        chunks.clear()  # An error's traceback would keep them.
        _unfinished_bytes -= size
        if end_turn:
            end_turn.cancel()


async def _take_turn() -> asyncio.Future[None]:
    """The turn ends when the future is cancelled, or soon anyway, so that a stalled reply holds up no other."""
    await _large_reply_turn.acquire()
    loop = asyncio.get_running_loop()
    turn: asyncio.Future[None] = loop.create_future()
    turn.add_done_callback(lambda _: _large_reply_turn.release())
    loop.call_later(_TURN_SECONDS, turn.cancel)
    return turn


async def send(request: Request, *, seconds: float, max_bytes: int = MAX_REPLY_BYTES, guarded: bool = False) -> Reply:
    with _own_errors(seconds):
        async with asyncio.timeout(seconds), _start(request, guarded) as response:
            return Reply(response.status, response.headers, await read(response, max_bytes))


@contextlib.asynccontextmanager
async def stream(
    request: Request, *, seconds: float, guarded: bool = False
) -> AsyncIterator[tuple[aiohttp.ClientResponse, asyncio.Timeout]]:
    """For a reply that is read as it comes. The reader caps what it keeps, and may move the deadline."""
    with _own_errors(seconds):
        async with asyncio.timeout(seconds) as deadline, _start(request, guarded) as response:
            yield response, deadline


@runtime.on_close
async def close() -> None:
    while _sessions:
        await _sessions.popitem()[1].close()
