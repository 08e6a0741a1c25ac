"""Requests to the server: encoding, a pool of connections, and retries."""

import asyncio
import contextlib
import dataclasses
import datetime
import functools
import itertools
import json
import logging
import os
import random
import ssl
import time
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Mapping
from typing import Any

import httpx

from reach_sdk.errors import APIError, ReachError, Unreachable

logger = logging.getLogger("reach_sdk")

DEFAULT_URL = "http://127.0.0.1:8000"
_CONNECT_TIMEOUT_S = 10.0
_ANSWER_TIMEOUT_S = 60.0  # On top of the time that the server was asked to wait.
_BATCH_ITEMS = 1000
_BATCH_BYTES = 900_000  # Under the 1 MB that nginx allows by default.
_PASSING = (502, 503, 504)


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, uuid.UUID):
        return str(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    raise TypeError(f"JSON has no form for a value of type {type(value).__name__}")


_encoder = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain)


def encode(value: Any) -> bytes:
    """JSON. Takes dataclasses, Pydantic models, dates and UUIDs too."""
    # Half of a surrogate pair has no UTF-8 form, and this handler writes it as JSON's escape.
    return _encoder.encode(value).encode(errors="backslashreplace")


def batch_length(encoded: Iterable[bytes]) -> int:
    """How many of these go in one request. An item too large to share a request goes alone."""
    count = size = 0
    for item in itertools.islice(encoded, _BATCH_ITEMS):
        size += len(item)
        if count and size > _BATCH_BYTES:
            break
        count += 1
    return count


def server_url(given: str | None) -> str:
    url = (given or os.environ.get("REACH_URL") or DEFAULT_URL).strip().rstrip("/")
    if not url.startswith(("http://", "https://")):
        raise ReachError(f"The server's URL must start with http:// or https://, and `{url}` does not.")
    return url


def key_from(given: str | None, variable: str) -> str:
    key = (os.environ.get(variable, "") if given is None else given).strip()
    if not key:
        raise ReachError(f"There is no key: pass key= or set {variable}. `reach key create` makes one.")
    if not (key.isascii() and key.isprintable()):
        raise ReachError("The key holds characters that no key has. Copy it again.")
    return key


@functools.cache
def _default_tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()


class Retries:
    """The pauses between the tries of one request."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._ends: float | None = None
        self._pause = 0.05

    async def pause(self, problem: ReachError) -> None:
        """Wait for the next try, or raise `problem` if the time is up."""
        first = self._ends is None
        if self._ends is None:
            self._ends = time.monotonic() + self._seconds
        if (left := self._ends - time.monotonic()) <= 0:
            raise problem
        logger.log(logging.INFO if first else logging.DEBUG, "Trying again: %s", problem)
        asked = problem.retry_after if isinstance(problem, APIError) else None
        await asyncio.sleep(min(left, asked or self._pause * random.uniform(0.5, 1)))
        self._pause = min(self._pause * 2, 2)


class _Pool:
    """httpx's own pool slows with each connection it holds, so this one holds clients of one connection each."""

    def __init__(self, size: int) -> None:
        self.loop = asyncio.get_running_loop()
        self.idle: list[httpx.AsyncClient] = []
        # Requests that wait have their own share, so that they never hold up the others.
        self.turns = {waits: asyncio.Semaphore(size) for waits in (False, True)}


class Connection:
    def __init__(self, url: str | None, *, retry_for: float, size: int, tls: ssl.SSLContext | None) -> None:
        self.url = server_url(url)
        self.retry_for = retry_for
        self._size = size
        self._tls = tls
        self._pool: _Pool | None = None

    async def request(
        self,
        token: str,
        method: str,
        path: str,
        body: Any = None,
        *,
        query: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        waits: float = 0,
        answer_within: float = 0,
        retry_for: float | None = None,
    ) -> Any:
        """The reply's JSON. Every request is retried, so each must be safe to repeat or carry a key."""
        request = self._build(token, method, path, body, query, dict(headers or {}), waits + answer_within)
        retries = Retries(self.retry_for if retry_for is None else retry_for)
        while True:
            try:
                async with self._client(bool(waits)) as client:
                    return _read(await client.send(request))
            except Unreachable as problem:
                await retries.pause(problem)
            except APIError as problem:
                if problem.status not in _PASSING:
                    raise
                await retries.pause(problem)

    async def stream(self, token: str, path: str, query: Mapping[str, Any]) -> AsyncGenerator[Any, None]:
        """The data of each server-sent event on one connection, and None for each sign of life."""
        request = self._build(token, "GET", path, None, query, {"Accept": "text/event-stream"}, 0)
        async with self._client(True) as client, contextlib.aclosing(await client.send(request, stream=True)) as reply:
            if not reply.is_success:
                await reply.aread()
                _read(reply)
            # Not httpx's aiter_lines, which also splits at U+2028 and the like inside a JSON string.
            line = bytearray()
            async for chunk in reply.aiter_bytes():
                *whole, rest = chunk.split(b"\n")
                for end in whole:
                    line += end
                    yield json.loads(line[5:]) if line.startswith(b"data:") else None
                    line.clear()
                line += rest

    async def close(self) -> None:
        pool, self._pool = self._pool, None
        if pool and pool.loop is asyncio.get_running_loop():
            for client in pool.idle:
                await client.aclose()

    def _build(
        self,
        token: str,
        method: str,
        path: str,
        body: Any,
        query: Mapping[str, Any] | None,
        headers: dict[str, str],
        waits: float,
    ) -> httpx.Request:
        headers |= {"Authorization": f"Bearer {token}", "Accept-Encoding": "gzip"}
        if body is not None:
            headers["Content-Type"] = "application/json"
        timeout = httpx.Timeout(_ANSWER_TIMEOUT_S + waits, connect=_CONNECT_TIMEOUT_S)
        return httpx.Request(
            method,
            f"{self.url}/api/v1{path}",
            params={name: value for name, value in (query or {}).items() if value is not None} or None,
            content=body if body is None or isinstance(body, bytes) else encode(body),
            headers=headers,
            extensions={"timeout": timeout.as_dict()},
        )

    @contextlib.asynccontextmanager
    async def _client(self, waits: bool) -> AsyncIterator[httpx.AsyncClient]:
        pool = self._pool
        if pool is None or pool.loop is not asyncio.get_running_loop():
            pool = self._pool = _Pool(self._size)
        async with pool.turns[waits]:
            client = pool.idle.pop() if pool.idle else self._new_client()
            try:
                yield client
            except httpx.RequestError as error:
                cause = str(error).rstrip(".") or type(error).__name__
                raise Unreachable(f"Agent-Reach at {self.url} did not answer: {cause}.") from error
            finally:
                if pool is self._pool:
                    pool.idle.append(client)
                else:
                    await client.aclose()

    def _new_client(self) -> httpx.AsyncClient:
        return httpx.AsyncClient(verify=self._tls or _default_tls(), limits=httpx.Limits(keepalive_expiry=50))


def _read(reply: httpx.Response) -> Any:
    try:
        body = json.loads(reply.content)
    except ValueError:
        body = None
    if not isinstance(body, dict):
        message = f"{reply.url.copy_with(query=None)} did not answer with Agent-Reach's JSON."
        raise APIError(reply.status_code, "unexpected_reply", message)
    after = reply.headers.get("Retry-After", "")
    retry_after = float(after) if after.isdecimal() else None
    if reply.is_success:
        return body
    if "status" in body and "id" in body:  # A tool call has one shape, whether it worked or not.
        return {"retry_after": retry_after, **body}
    raise APIError.of(body["error"] if isinstance(body.get("error"), dict) else {}, reply.status_code, retry_after)
