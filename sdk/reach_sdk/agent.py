"""The agent: a handler, and the settings with which it takes tasks."""

import asyncio
import contextlib
import os
import secrets
import signal
import socket
import ssl
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

from reach_sdk.connection import Connection, key_from, server_url
from reach_sdk.errors import ReachError
from reach_sdk.instance import Instance
from reach_sdk.running import AsyncRunningTask, RunningTask

Handler = Callable[[AsyncRunningTask], Coroutine[Any, Any, Any]] | Callable[[RunningTask], Any]


class Agent:
    """Calls `handler` with each task. What it returns is the result; what it raises fails the task.

    `url` and `key` default to REACH_URL and REACH_AGENT_KEY. `slots` and `skills` narrow what the agent's
    registration allows. At shutdown, the tasks in hand get `grace` seconds, and the rest go back to the queue.
    """

    def __init__(
        self,
        handler: Handler,
        url: str | None = None,
        key: str | None = None,
        *,
        slots: int | None = None,
        skills: Sequence[str] | None = None,
        instance: str | None = None,
        grace: float = 20,
        max_connections: int = 256,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self._handler = handler
        self._url = server_url(url)
        self._key = key_from(key, "REACH_AGENT_KEY")
        self._name = instance
        limits = {"slots": slots, "skills": [skills] if isinstance(skills, str) else skills}
        self._limits = {name: limit for name, limit in limits.items() if limit is not None}
        self._grace = grace
        self._max_connections = max_connections
        self._tls = tls
        self._loop: asyncio.AbstractEventLoop | None = None
        self._stop, self._hurry = asyncio.Event(), asyncio.Event()

    def run(self) -> None:
        """Work until Ctrl-C, SIGTERM or `stop`. A second signal cuts the grace period short."""

        async def main() -> None:
            with contextlib.suppress(RuntimeError, ValueError):  # Not on Windows, nor outside the main thread.
                for number in (signal.SIGINT, signal.SIGTERM):
                    asyncio.get_running_loop().add_signal_handler(number, self.stop)
            await self.serve()

        asyncio.run(main())

    async def serve(self) -> None:
        """`run` for a loop of your own. It leaves signals alone. Cancelling it skips the grace period."""
        if self._loop:
            raise ReachError("This agent is already running. Make another Agent for another instance.")
        self._loop = asyncio.get_running_loop()
        name = self._name or f"{socket.gethostname()[:100]}-{os.getpid()}-{secrets.token_hex(3)}"
        try:
            instance = Instance(self._handler, self._key, {"instance": name, **self._limits}, self._connect)
            await instance.serve(self._stop, self._hurry, self._grace)
        finally:
            self._loop, self._stop, self._hurry = None, asyncio.Event(), asyncio.Event()

    def stop(self) -> None:
        """Take no more tasks, finish those in hand, and make `run` or `serve` return. Any thread may call it."""
        if loop := self._loop:
            with contextlib.suppress(RuntimeError):  # It has just returned.
                loop.call_soon_threadsafe(self._ask_to_stop)
        else:
            self._ask_to_stop()

    def _ask_to_stop(self) -> None:
        (self._hurry if self._stop.is_set() else self._stop).set()

    def _connect(self, retry_for: float) -> Connection:
        return Connection(self._url, retry_for=retry_for, size=self._max_connections, tls=self._tls)
