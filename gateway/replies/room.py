"""Room in memory for the replies that are being worked on. Each is many times its size once decoded.

A reply takes room only once it has arrived whole, so nobody waits here for an upstream. It waits only for
replies of about its own size.
"""

import asyncio
import time

from reach_core import outbound

SMALL_BYTES = 64_000
# For replies over each size, how many at once.
_LANES = ((2_000_000, asyncio.Semaphore(1)), (256_000, asyncio.Semaphore(2)), (SMALL_BYTES, asyncio.Semaphore(32)))


def _lane_for(size: int) -> asyncio.Semaphore | None:
    return next((lane for over, lane in _LANES if size > over), None)


class Room:
    """One reply's. Whoever enters it leaves it."""

    __slots__ = ("_lane", "waited")

    def __init__(self) -> None:
        self._lane: asyncio.Semaphore | None = None
        self.waited = 0.0  # Seconds, which are no fault of the upstream's.

    def __enter__(self) -> "Room":
        return self

    def __exit__(self, *unused: object) -> None:
        self.leave()

    async def enter(self, size: int) -> None:
        if not self._lane and (lane := _lane_for(size)):
            asked = time.monotonic()
            await lane.acquire()
            self._lane, self.waited = lane, time.monotonic() - asked

    async def enter_with(self, reply: outbound.Reply) -> None:
        """While the reply waits, its body is set aside. Raises OutboundError if it cannot be."""
        size = len(reply.body)
        if self._lane or not ((lane := _lane_for(size)) and lane.locked()):
            return await self.enter(size)
        spool = outbound.Spool()
        try:
            spool.add(reply.body)
            reply.body = b""
            await self.enter(size)
            reply.body = spool.whole()
        finally:
            spool.close()

    def leave(self) -> None:
        if self._lane:
            self._lane.release()
            self._lane, self.waited = None, 0.0
