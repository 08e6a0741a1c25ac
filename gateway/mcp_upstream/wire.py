"""JSON-RPC messages over MCP's Streamable HTTP transport.

The official client keeps background tasks for each session and hides whether a failed request was sent.
The pipeline needs that fact, a deadline and a size cap, so the little that tools need is spoken here.
"""

import asyncio
import contextlib
import time
from dataclasses import dataclass
from typing import Any, TypedDict

import aiohttp
import msgspec
from yarl import URL

from gateway.credentials import Auth
from gateway.replies import decoding
from gateway.replies.room import SMALL_BYTES
from reach_core import jsonio, outbound, sse
from reach_core.jsonrpc import METHOD_NOT_FOUND

_ACCEPT = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}


@dataclass(slots=True)
class Answer:
    reply: outbound.Reply
    decoded: dict[str, Any] | None = None

    @property
    def message(self) -> dict[str, Any]:
        """The JSON-RPC response, or empty if the reply holds none. A large one is decoded only when asked for."""
        if self.decoded is None:
            self.decoded = _object(self.reply.body)
        return self.decoded

    @property
    def result(self) -> dict[str, Any] | None:
        result = self.message.get("result")
        return result if isinstance(result, dict) and self.reply.status < 300 else None

    @property
    def error(self) -> dict[str, Any]:
        error = self.message.get("error")
        return error if isinstance(error, dict) else {}


@dataclass(slots=True)
class Link:
    """The way to one server for one piece of work, which has one deadline however many requests it takes."""

    url: str
    auth: Auth
    headers: dict[str, str]
    seconds: float
    max_bytes: int = outbound.MAX_REPLY_BYTES
    began: float = 0.0

    def __post_init__(self) -> None:
        self.began = time.monotonic()

    @property
    def left(self) -> float:
        return self.began + self.seconds - time.monotonic()

    def request(self, method: str, headers: dict[str, str], message: Any = None) -> outbound.Request:
        ours = _ACCEPT | headers
        taken = set(map(str.lower, ours))
        static = {name: value for name, value in self.headers.items() if name.lower() not in taken}
        body = None if message is None else jsonio.dumps({"jsonrpc": "2.0", **message})
        return self.auth.apply(outbound.Request(method, self.url, static | ours, body))

    async def post(self, headers: dict[str, str], message: dict[str, Any]) -> Answer:
        if self.left <= 0:
            raise outbound.TimedOut(f"No connection within {self.seconds:.3g} s.", sent=False)
        request = self.request("POST", headers, message)
        async with outbound.stream(request, seconds=self.left) as (response, _):
            if response.status != 200 or response.content_type != "text/event-stream":
                body = await outbound.read(response, self.max_bytes)
                return Answer(outbound.Reply(response.status, response.headers, body))
            events = sse.Reader(self.max_bytes)
            found = await self._listen(response, events, message, headers)
        try:
            # A 2025 server may end the stream early, and expect to be asked for the rest.
            while found is None and events.last_id.isprintable() and events.last_id:
                await asyncio.sleep(min(max(events.retry_seconds, 0.05), self.left))
                resume = self.request("GET", headers | {"Last-Event-ID": events.last_id})
                async with outbound.stream(resume, seconds=self.left) as (response, _):
                    if response.status != 200:
                        break
                    found = await self._listen(response, events, message, headers)
        except outbound.OutboundError as error:
            error.sent = True
            raise
        if found is None:
            raise outbound.OutboundError("The MCP server ended its stream without an answer.", sent=True)
        return found

    async def _listen(
        self, response: aiohttp.ClientResponse, events: sse.Reader, sent: dict[str, Any], headers: dict[str, str]
    ) -> Answer | None:
        async for data in events.read(response):
            small = len(data) <= SMALL_BYTES
            message = _object(data) if small else _head(data)
            if "method" not in message:
                if message and message.get("id") in (sent.get("id"), None):
                    if small:  # A large one must not wait in memory.
                        await _drain(response)
                    return Answer(outbound.Reply(200, response.headers, data), message if small else None)
            elif "id" in message:
                # On a task of its own: `outbound` tracks by task whether a request has been sent.
                await asyncio.create_task(self.tell(headers, _answer_to(message)))
        return None

    async def tell(self, headers: dict[str, str], message: dict[str, Any] | None, method: str = "POST") -> None:
        """Send what needs no answer, and may be lost."""
        with contextlib.suppress(outbound.OutboundError):
            await outbound.send(self.request(method, headers, message), seconds=2, max_bytes=self.max_bytes)

    def follow(self, reply: outbound.Reply) -> bool:
        """Take a redirect to another path of the same origin, such as from /mcp to /mcp/."""
        if reply.status not in (307, 308) or not (there := outbound.redirect_within_origin(self.url, reply)):
            return False
        self.url = str(URL(self.url, encoded=True).with_path(there.raw_path, encoded=True, keep_query=True))
        return True


async def _drain(response: aiohttp.ClientResponse) -> None:
    """A stream that is read to its end leaves a connection that can be used again."""
    with contextlib.suppress(TimeoutError, aiohttp.ClientError):
        async with asyncio.timeout(0.005):
            await response.content.readany()


def _answer_to(question: dict[str, Any]) -> dict[str, Any]:
    if question["method"] == "ping":
        return {"id": question["id"], "result": {}}
    refusal = {"code": METHOD_NOT_FOUND, "message": "This client only calls tools."}
    return {"id": question["id"], "error": refusal}


class _Head(TypedDict, total=False):
    jsonrpc: Any
    id: Any
    method: Any


def _head(text: bytes) -> dict[str, Any]:
    """What kind of message it is, without building its content."""
    try:
        return dict(msgspec.json.decode(text, type=_Head))
    except (ValueError, RecursionError):
        return _object(text)


def _object(text: bytes) -> dict[str, Any]:
    try:
        value = decoding.parse(text)
    except (ValueError, ArithmeticError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}
