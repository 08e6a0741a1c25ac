"""The limit on one tool's calls in flight, so that a tool that hangs holds only its own connections."""

import asyncio

from gateway.outcomes import CallFailed, Status
from registry.models import Tool

_WAIT = 0.2
_slots: dict[tuple[int, int], asyncio.Semaphore] = {}


async def take(tool: Tool) -> asyncio.Semaphore:
    """The caller releases what is returned."""
    key = (tool.pk, tool.max_concurrency)
    slots = _slots.get(key) or _slots.setdefault(key, asyncio.Semaphore(tool.max_concurrency))
    if not slots.locked():
        await slots.acquire()
        return slots
    try:
        await asyncio.wait_for(slots.acquire(), _WAIT)
    except TimeoutError:
        message = f"`{tool.name}` already has its limit of {tool.max_concurrency} calls in flight."
        raise CallFailed(Status.UNAVAILABLE, message, code="tool_busy", retry_after=1) from None
    return slots
