"""What task and tool operations share: a token, a connection, and the ways of reading many replies."""

import time
from collections.abc import AsyncGenerator
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

from reach_sdk.connection import Connection
from reach_sdk.records import Call, Task

_LONG_POLL_S = 30.0  # Well inside the minute after which proxies give up.


def id_of(named: Task | Call | str) -> str:
    return quote(named.id if isinstance(named, Task | Call) else str(named), safe="")


class Patience:
    """Cuts a wait of any length into long polls."""

    def __init__(self, timeout: float | None) -> None:
        self._ends = time.monotonic() + (float("inf") if timeout is None else timeout)

    def next_poll(self) -> float:
        """Its length in seconds, or 0 once the time is up."""
        return round(min(_LONG_POLL_S, max(0, self._ends - time.monotonic())), 3)


class Requester:
    _connection: Connection
    _token: str

    async def _request(self, method: str, path: str, body: Any = None, **options: Any) -> Any:
        return await self._connection.request(self._token, method, path, body, **options)

    async def _poll(self, path: str, seconds: float) -> Any:
        return await self._request("GET", path, query={"wait": seconds}, waits=seconds)

    async def _listed(self, path: str, query: dict[str, Any]) -> AsyncGenerator[Any, None]:
        while True:
            page = await self._request("GET", path, query=query)
            for item in page["results"]:
                yield item
            if not page.get("next"):
                return
            # Only its query is used: behind a proxy the link may name another host, which must not get the key.
            query = dict(parse_qsl(urlsplit(page["next"]).query))
