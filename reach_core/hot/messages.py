"""The request that a hot route receives, and the replies it can give."""

import contextlib
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, MutableMapping
from dataclasses import dataclass
from typing import Any

from django.conf import settings

from reach_core import jsonio
from reach_core.errors import ErrorReply, InvalidRequest, ReachError, TooLarge

MAX_CONTAINERS = 250_000
MAX_VALUES = 1_200_000

Scope = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Any]]
Send = Callable[[Any], Awaitable[None]]


class ClientGone(Exception):
    pass


def check_body_size(size: int) -> None:
    if size > settings.REACH_MAX_BODY_BYTES:
        raise TooLarge(f"The request body is over the limit of {settings.REACH_MAX_BODY_BYTES:,} bytes.")


def _check_density(raw: bytes) -> None:
    """Decoded, a small object takes 200 bytes and a short text 60. Marks inside texts are not counted."""
    bare = raw.replace(b"\\\\", b"").replace(b'\\"', b"")
    containers = commas = in_text = 0
    for start in range(0, len(bare), 100_000):
        parts = bare[start : start + 100_000].split(b'"')
        marks = b"".join(parts[in_text::2])
        containers += marks.count(b"{") + marks.count(b"[")
        commas += marks.count(b",")
        in_text = (in_text + len(parts) - 1) % 2
        if containers > MAX_CONTAINERS:
            raise TooLarge(f"The body holds more than the limit of {MAX_CONTAINERS:,} objects and lists.")
        if commas >= MAX_VALUES:
            raise TooLarge(f"The body holds more than the limit of {MAX_VALUES:,} values.")


def parse_json(raw: bytes) -> Any:
    if len(raw) > 2 * MAX_CONTAINERS:
        _check_density(raw)
    limit = settings.REACH_MAX_JSON_DEPTH
    try:
        value = jsonio.loads(raw)
        too_deep = raw.count(b"{") + raw.count(b"[") > limit and jsonio.deeper_than(value, limit)
    except jsonio.TooDeep:
        too_deep = True
    except ValueError as error:
        raise InvalidRequest(f"The body is not valid JSON: {error}.", code="invalid_json") from None
    if too_deep:
        raise InvalidRequest(f"The body is nested deeper than the limit of {limit} levels.", code="too_deep")
    return value


class Request:
    __slots__ = ("_headers", "_raw", "receive", "scope")

    def __init__(self, scope: Scope, receive: Receive) -> None:
        self.scope = scope
        self.receive = receive
        self._headers: dict[bytes, bytes] = dict(scope["headers"])
        self._raw: bytes | None = None

    def header(self, name: bytes) -> str:
        """By its lower-case name; empty if absent."""
        return self._headers.get(name, b"").decode("latin-1")

    @property
    def origin(self) -> str:
        """The scheme and host that the client used. Empty if it named no host."""
        return f"{self.scope['scheme']}://{host}" if (host := self.header(b"host")) else ""

    def repeats_a_header(self) -> bool:
        return len(self._headers) < len(self.scope["headers"])

    async def read(self) -> bytes:
        if self._raw is None:
            chunks, size, more = [], 0, True
            while more:
                message = await self.receive()
                if message["type"] == "http.disconnect":
                    raise ClientGone
                chunks.append(message.get("body", b""))
                size += len(chunks[-1])
                check_body_size(size)
                more = message.get("more_body", False)
            self._raw = b"".join(chunks)
        return self._raw

    def idempotency_key(self, name: bytes = b"idempotency-key") -> str:
        key = self.header(name)
        if len(key) > 255:
            raise InvalidRequest(f"{name.decode().title()} is longer than the limit of 255 characters.")
        return key


class Response:
    """`content` is sent as JSON, unless it is bytes already."""

    __slots__ = ("body", "headers", "status")

    def __init__(
        self,
        content: Any,
        status: int = 200,
        headers: Mapping[str, str] | None = None,
        content_type: bytes = b"application/json",
    ) -> None:
        self.status = status
        self.body = content if isinstance(content, bytes) else jsonio.dumps(content)
        self.headers = [(b"content-type", content_type), (b"content-length", b"%d" % len(self.body))]
        if headers:
            self.headers += [(name.encode(), value.encode()) for name, value in headers.items()]

    @classmethod
    def of_error(cls, error: ReachError) -> "Response":
        return cls(ErrorReply(error.body), error.status, error.headers)

    async def send(self, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status, "headers": self.headers})
        await send({"type": "http.response.body", "body": self.body})


@dataclass(slots=True)
class ServerEvent:
    data: Any
    id: int | None = None
    type: str | None = None

    def encode(self) -> bytes:
        head = f"id: {self.id}\n" if self.id is not None else ""
        head += f"event: {self.type}\n" if self.type else ""
        return b"%sdata: %s\n\n" % (head.encode(), jsonio.dumps(self.data))


class EventStream:
    """Server-sent events. Each list is one write; an empty one sends a comment that keeps proxies awake."""

    _HEADERS = (
        (b"content-type", b"text/event-stream"),
        (b"cache-control", b"no-cache"),
        (b"x-accel-buffering", b"no"),
    )

    def __init__(self, events: AsyncGenerator[list[ServerEvent], None]) -> None:
        self._events = events

    async def send(self, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": self._HEADERS})
        async with contextlib.aclosing(self._events) as batches:
            async for events in batches:
                body = b"".join(event.encode() for event in events) or b":\n\n"
                await send({"type": "http.response.body", "body": body, "more_body": True})
        await send({"type": "http.response.body", "body": b""})
