"""The client, for programs that submit tasks or call tools outside a task."""

import ssl
from collections.abc import AsyncGenerator
from typing import Self

from reach_sdk.blocking import blocking, blocking_iterator
from reach_sdk.connection import Connection, key_from
from reach_sdk.records import Call, Task
from reach_sdk.tasks import BlockingTaskOperations, TaskOperations
from reach_sdk.tools import BlockingToolOperations, ToolOperations


class AsyncClient(TaskOperations, ToolOperations):
    """`url` and `key` default to REACH_URL and REACH_KEY. A tenant's key submits tasks; an agent's calls tools.

    A request that gets no answer is sent again for `retry_for` seconds, which rides out a restart of the server.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        retry_for: float = 30,
        max_connections: int = 64,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self._token = key_from(key, "REACH_KEY")
        self._connection = Connection(url, retry_for=retry_for, size=max_connections, tls=tls)

    async def tasks(self, /, **filters: str) -> AsyncGenerator[Task, None]:
        """The tenant's tasks, newest first, by `state` or any other filter of the API."""
        async for task in self._listed("/tasks", filters):
            yield Task.of(task)

    async def calls(self, /, **filters: str) -> AsyncGenerator[Call, None]:
        """The tenant's tool calls, newest first, by `task`, `session_id` or `trace_id`."""
        async for call in self._listed("/calls", filters):
            yield Call.of(call)

    async def close(self) -> None:
        await self._connection.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *unused: object) -> None:
        await self.close()


class Client(BlockingTaskOperations, BlockingToolOperations):
    """AsyncClient for code that is not async. Threads may share one."""

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        retry_for: float = 30,
        max_connections: int = 64,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self._inner = AsyncClient(url, key, retry_for=retry_for, max_connections=max_connections, tls=tls)

    tasks = blocking_iterator(AsyncClient.tasks)
    calls = blocking_iterator(AsyncClient.calls)
    close = blocking(AsyncClient.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *unused: object) -> None:
        self.close()
