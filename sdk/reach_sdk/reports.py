"""Reports on their way to the server. Whatever gathers while one request is out goes in the next, with no timer."""

import asyncio
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from reach_sdk.connection import Connection, Retries, batch_length, encode
from reach_sdk.errors import APIError, Unreachable

_BAD_CONTENT = (400, 413, 422)
_SERVER_FAULT_PATIENCE_S = 10


@dataclass(slots=True)
class Report:
    body: bytes
    answered: Callable[[dict[str, Any] | APIError], None]


class Reporter:
    """Sends reports in order until each is answered. Reports are numbered, so sending one twice is harmless."""

    def __init__(
        self,
        connection: Connection,
        key: str,
        claim: Callable[[], dict[str, Any] | None],
        claimed: Callable[[list[dict[str, Any]]], None],
    ) -> None:
        self._connection = connection
        self._key = key
        self._claim = claim
        self._claimed = claimed
        self._queue: deque[Report] = deque()
        self._queued = asyncio.Event()
        self._slot_freed = False

    def add(self, report: Report, *, final: bool) -> None:
        self._queue.append(report)
        self._slot_freed |= final
        self._queued.set()

    async def run(self) -> None:
        while await self._queued.wait():
            count = batch_length(report.body for report in self._queue)
            batch = [self._queue.popleft() for _ in range(count)]
            refill = self._slot_freed
            if not self._queue:
                self._queued.clear()
                self._slot_freed = False
            await self._deliver(batch, refill)

    async def _deliver(self, batch: list[Report], refill: bool) -> None:
        try:
            reply = await self._send(batch, refill)
        except APIError as error:
            if len(batch) == 1:
                batch[0].answered(error)
            else:  # Find the one at fault, so that it fails alone.
                await self._deliver(batch[: len(batch) // 2], False)
                await self._deliver(batch[len(batch) // 2 :], False)
            return
        for report, result in zip(batch, reply["results"], strict=True):
            report.answered(result if "id" in result else APIError.of(result["error"]))
        self._claimed(reply.get("tasks") or [])

    async def _send(self, batch: list[Report], refill: bool) -> dict[str, Any]:
        reports = b",".join(report.body for report in batch)
        outage, faults = Retries(math.inf), Retries(_SERVER_FAULT_PATIENCE_S if len(batch) == 1 else 0)
        while True:
            # The same commit fills the slots that these reports free, which saves a request each round.
            claim = self._claim() if refill else None
            body = b'{"reports":[%s]%s}' % (reports, b',"claim":' + encode(claim) if claim else b"")
            try:
                reply: dict[str, Any] = await self._connection.request(self._key, "POST", "/agent/reports", body)
            except Unreachable as error:
                await outage.pause(error)
            except APIError as error:
                if error.status == 500:
                    await faults.pause(error)
                elif error.status in _BAD_CONTENT:
                    raise
                else:
                    await outage.pause(error)
            else:
                return reply
