"""Whether a call may go out now: breaker, throttle and rate limits, in one Redis round trip for all who ask.

The rules are in admission.lua, where all processes share them.
"""

import asyncio
import contextlib
import time
from collections import deque
from importlib import resources
from typing import Any

from gateway.outcomes import CallFailed, Status
from gateway.sending import Sending
from reach_core import jsonio, redis, runtime
from reach_core.batching import Batcher
from reach_core.errors import STORE_DOWN
from registry.models import Tenant, Tool, ToolLimit

_SLOW_MS = 10_000
_REPORT_WITHIN = 0.05
_decide = redis.Script(resources.files(__package__).joinpath("admission.lua").read_text())
_outcomes: deque[tuple[Any, ...]] = deque(maxlen=10_000)
_reporting = False


async def _trip(requests: list[tuple[Any, ...] | None]) -> list[Any]:
    outcomes = list(_outcomes)
    _outcomes.clear()
    asked = [request for request in requests if request]
    verdicts = iter(jsonio.loads(await _decide(jsonio.dumps((time.time(), outcomes, asked)))))
    return [request and next(verdicts) for request in requests]


_trips = Batcher(_trip)


async def admit(tool: Tool, tenant: Tenant, share: ToolLimit | None) -> bool:
    """Raise CallFailed, or tell whether the call is a breaker's probe. `report` must follow."""
    limits = [
        limit
        for limit in (
            (f"tool:{tool.pk}", tool.calls_per_minute, "The tool's"),
            (f"tenant:{tenant.pk}", tenant.tool_calls_per_minute, "The tenant's"),
            (f"share:{tool.pk}:{tenant.pk}", share and share.calls_per_minute, "For this tool, the tenant's"),
        )
        if limit[1] is not None
    ]
    verdict, wait, detail = await _trips.submit((tool.pk, tenant.pk, 2 * tool.timeout_ms / 1000 + 1, limits))
    if verdict in ("ok", "probe"):
        return verdict == "probe"
    if verdict == "circuit_open":
        trouble = "has been too slow" if detail == "slow" else "keeps failing"
        raise CallFailed(verdict, f"`{tool.name}` {trouble}, so calls to it are paused.", retry_after=wait)
    if verdict == "throttled":
        message = f"`{tool.name}` is failing often, so only {detail:.0%} of calls are let through for now."
        raise CallFailed(Status.RATE_LIMITED, message, code=verdict, retry_after=wait)
    _, limit, whose = limits[detail - 1]
    raise CallFailed(verdict, f"{whose} limit of {limit} calls a minute is reached.", retry_after=wait)


async def report(tool: Tool, tenant: Tenant, how: Sending, *, probe: bool) -> None:
    """Bad news is recorded at once. Good news rides on the next admission."""
    global _reporting
    slow = how.slowest_ms >= (tool.breaker_p99_ms or max(_SLOW_MS, tool.timeout_ms))
    _outcomes.append((tool.pk, tenant.pk, tool.breaker_failures, probe, how.tries, how.errors, how.failed, slow))
    if probe or how.failed or slow:
        await _report_now()
    elif not _reporting:
        _reporting = True
        runtime.spawn(_report_soon())


async def _report_now() -> None:
    with contextlib.suppress(*STORE_DOWN):  # The call has been made, and its caller must hear how it went.
        await _trips.submit(None)


async def _report_soon() -> None:
    global _reporting
    try:
        await asyncio.sleep(_REPORT_WITHIN)
    finally:
        _reporting = False
    if _outcomes:
        await _report_now()
