"""Connections, the address guard and the deadline."""

import asyncio
import contextlib
import socket
import zlib
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import aiohttp
from aiohttp.abc import AbstractResolver
from django.conf import settings
from yarl import URL

from reach_core import addresses, runtime
from reach_core.outbound.bodies import MAX_REPLY_BYTES, read_decoded
from reach_core.outbound.errors import AddressRefused, OutboundError, TimedOut

_CONNECTIONS_PER_DESTINATION = 2000
_READ_AHEAD_BYTES = 120_000  # aiohttp stops reading at twice this, which one full read of a socket passes.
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


async def send(request: Request, *, seconds: float, max_bytes: int = MAX_REPLY_BYTES, guarded: bool = False) -> Reply:
    with _own_errors(seconds):
        async with asyncio.timeout(seconds), _start(request, guarded, inflate=False) as response:
            return Reply(response.status, response.headers, await read_decoded(response, max_bytes))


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
