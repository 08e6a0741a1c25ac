"""The long polls of agents that pull."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

from dispatch import leases, parking, presence, reporting, steps, topics
from dispatch.claiming import Assignment, Claim, Claimed, ClaimRequest
from dispatch.presence import HeartbeatRequest, Visit
from reach_core import runtime
from reach_core.errors import Conflict
from reach_core.hints import Watch
from registry.models import Agent

MAX_WAIT_S = 60


def _look_every() -> float:
    return min(5, presence.heartbeat_interval())


def check_pulls(agent: Agent) -> None:
    if agent.transport != Agent.Transport.PULL:
        raise Conflict(
            f"`{agent}` has the transport `{agent.transport}`, so its tasks are sent to its address.",
            code="wrong_transport",
        )


async def claim(
    agent: Agent, request: ClaimRequest, connection: str, check_key: Callable[[], Awaitable[object]]
) -> list[Assignment]:
    """`check_key` raises if the key has been revoked while the claim waited."""
    wait = min(request.wait, MAX_WAIT_S) if request.max else 0
    ends, first = time.monotonic() + wait, True
    with Watch(topics.work(agent.pk, request.instance), seconds=wait, every=_look_every()) as looks:
        waiting = await anext(looks, False) is None
        while waiting:
            stays = max(0, min(ends - time.monotonic(), _look_every()))
            asked = Claim(agent, request, first, request.max, stays, connection=connection)
            claimed = await delivered(steps.claim(asked))
            if claimed.assignments or claimed.closed:
                return claimed.assignments
            waiting, assignments = await _parked(asked, looks, check_key)
            if assignments:
                return assignments
            first = False
    return []


async def _parked(
    asked: Claim, looks: Watch, check_key: Callable[[], Awaitable[object]]
) -> tuple[bool, list[Assignment]]:
    """Wait for the next look. Tells whether there is one, and what was handed over meanwhile."""
    try:
        with parking.Spot(asked) as spot:
            waiting = await anext(looks, False) is None
        await check_key()
        return waiting, (await steps.served(spot)).assignments if spot.taken else []
    except BaseException:
        if spot.taken:
            runtime.spawn(steps.served(spot)).add_done_callback(_give_back)
        raise


async def delivered(claiming: asyncio.Future[Claimed]) -> Claimed:
    """Await a claim. If its client goes away meanwhile, what it got is given back."""
    try:
        return await asyncio.shield(claiming)
    except asyncio.CancelledError:
        claiming.add_done_callback(_give_back)
        raise


def _give_back(claiming: asyncio.Future[Claimed]) -> None:
    if not claiming.exception() and (assignments := claiming.result().assignments):
        gone = reporting.Undelivered("The claim's connection closed before the reply.")
        steps.run(reporting.report, [(leases.read(assignment.lease), gone) for assignment in assignments])


async def heartbeat(agent: Agent, request: HeartbeatRequest) -> list[dict[str, Any]]:
    wait, first = 0 if request.leave else min(request.wait, MAX_WAIT_S), True
    with Watch(topics.stop(agent.pk, request.instance), seconds=wait, every=_look_every()) as looks:
        async for _ in looks:
            if stops := await steps.run(presence.heartbeat, Visit(agent, request, first)):
                return stops
            first = False
    return []
