"""Clients of the official SDK. Their HTTP goes out through `outbound`, like all other."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from urllib.parse import urlsplit

import grpc
import httpx
from a2a.client import Client, ClientConfig, ClientFactory
from a2a.client.card_resolver import parse_agent_card
from a2a.types import AgentCard
from django.conf import settings
from google.protobuf.json_format import ParseError

from reach_core import jsonio, outbound
from reach_core.errors import TooLarge
from reach_core.outbound import OutboundError
from registry.models import Agent

MAX_BYTES = 50_000_000
_CONNECT_S = 5
_BINDINGS = ["JSONRPC", "GRPC", "HTTP+JSON"]
_CHANNEL_OPTIONS = [("grpc.max_receive_message_length", MAX_BYTES), ("grpc.enable_http_proxy", 0)]
# Of one hop, or of bytes that aiohttp has decoded already.
_OWN_HEADERS = {"host", "connection", "accept-encoding", "content-encoding", "content-length", "transfer-encoding"}


def authorization(agent: Agent) -> dict[str, str]:
    return {"Authorization": f"Bearer {agent.secret.reveal().strip()}"} if agent.secret else {}


async def fetch_card(agent: Agent) -> AgentCard:
    url = (
        agent.address if agent.address.endswith(".json") else f"{agent.address.rstrip('/')}/.well-known/agent-card.json"
    )
    request = outbound.Request("GET", outbound.encoded(url), authorization(agent))
    try:
        reply = await outbound.send(request, seconds=_CONNECT_S, max_bytes=1_000_000)
    except OutboundError as error:
        raise OutboundError(f"The agent card cannot be fetched. {error.message}", sent=False) from None
    if reply.status != 200:
        raise OutboundError(f"The agent card cannot be fetched: the agent answered {reply.status}.", sent=False)
    try:
        return parse_agent_card(jsonio.loads(reply.body))
    except (ValueError, TypeError, AttributeError, ParseError):
        raise OutboundError("The agent card is not valid.", sent=False) from None


@contextlib.asynccontextmanager
async def connected(agent: Agent, card: AgentCard, *, probing: bool = False) -> AsyncIterator[Client]:
    """A client on the first binding in the card that is known here."""
    interface = next((i for i in card.supported_interfaces if i.protocol_binding in _BINDINGS), None)
    if interface is None:
        raise OutboundError(f"The agent card offers none of the bindings {', '.join(_BINDINGS)}.", sent=False)
    secure = agent.address.startswith("https:")
    if secure and any(i.url.startswith("http:") for i in card.supported_interfaces):
        raise OutboundError("The agent's address is https, but its card names a plain http URL.", sent=False)
    channels: list[grpc.aio.Channel] = []

    def open_channel(url: str) -> grpc.aio.Channel:
        target = urlsplit(url).netloc if url.startswith(("http://", "https://")) else url
        if secure or url.startswith("https:"):
            channels.append(grpc.aio.secure_channel(target, grpc.ssl_channel_credentials(), _CHANNEL_OPTIONS))
        else:
            channels.append(grpc.aio.insecure_channel(target, _CHANNEL_OPTIONS))
        return channels[-1]

    config = ClientConfig(
        polling=not card.capabilities.streaming,
        httpx_client=httpx.AsyncClient(transport=_Outbound(), trust_env=False),
        grpc_channel_factory=open_channel,
        supported_protocol_bindings=[interface.protocol_binding],
    )
    async with ClientFactory(config).create(card) as client:
        if channels:
            try:
                await asyncio.wait_for(channels[0].channel_ready(), _CONNECT_S)
            except TimeoutError:
                raise OutboundError(f"No gRPC connection within {_CONNECT_S} s.", sent=False) from None
        elif probing:
            # A card often names an address that only its author's machine can reach.
            async with outbound.stream(outbound.Request("GET", outbound.encoded(interface.url)), seconds=_CONNECT_S):
                pass
        yield client


class _Outbound(httpx.AsyncBaseTransport):
    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        headers = {name: value for name, value in request.headers.items() if name not in {*_OWN_HEADERS, "cookie"}}
        body = _Body(outbound.Request(request.method, str(request.url), headers, await request.aread() or None))
        try:
            response = await body.next()
        except BaseException:
            await body.aclose()
            raise
        assert isinstance(response, httpx.Response)
        return response


class _Body(httpx.AsyncByteStream):
    """The reply is read on a task of its own, so that its deadline cancels nothing else."""

    def __init__(self, request: outbound.Request) -> None:
        self._arrived: asyncio.Queue[httpx.Response | bytes | Exception] = asyncio.Queue(4)
        self._reading = asyncio.create_task(self._read(request))

    async def _read(self, request: outbound.Request) -> None:
        try:
            async with outbound.stream(request, seconds=settings.REACH_PUSH_TIMEOUT_S) as (response, deadline):
                if response.content_type == "text/event-stream":
                    deadline.reschedule(None)  # Its reader limits each silence instead.
                headers = [pair for pair in response.raw_headers if pair[0].decode().lower() not in _OWN_HEADERS]
                await self._arrived.put(httpx.Response(response.status, headers=headers, stream=self))
                size = 0
                while chunk := await response.content.readany():
                    if (size := size + len(chunk)) > MAX_BYTES:
                        raise too_large()
                    await self._arrived.put(chunk)
            await self._arrived.put(b"")
        except Exception as error:
            await self._arrived.put(error)

    async def next(self) -> httpx.Response | bytes:
        if isinstance(item := await self._arrived.get(), Exception):
            raise item
        return item

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while chunk := await self.next():
            assert isinstance(chunk, bytes)
            yield chunk

    async def aclose(self) -> None:
        self._reading.cancel()


def too_large() -> TooLarge:
    return TooLarge(f"It is larger than the limit of {MAX_BYTES:,} bytes.")
