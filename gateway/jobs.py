"""The gateway's work for workers."""

import asyncio

from gateway import background
from gateway.mcp_upstream.watching import check_due
from reach_core import db, runtime, tokens
from reach_core.jobs import job

__all__ = ["check_due", "run_queued_calls"]

_MAX_IN_FLIGHT = 500
_in_flight: set[asyncio.Task[None]] = set()


@job(every=5)
async def run_queued_calls() -> float | None:
    room = _MAX_IN_FLIGHT - len(_in_flight)
    if not room or not await db.run(background.anything_open):
        return None
    await asyncio.to_thread(tokens.count, "")  # Loading the vocabulary stalls the process, so no call may be out.
    calls, delay = await db.run(db.committed, background.claim, room)
    for call in calls:
        running = runtime.spawn(background.run(call))
        _in_flight.add(running)
        running.add_done_callback(_ended)
    return delay


def _ended(running: asyncio.Task[None]) -> None:
    _in_flight.discard(running)
    run_queued_calls.poke()
