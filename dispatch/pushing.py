"""A worker stands in for each agent that does not pull: it probes it, claims for it, and reports for it."""

import asyncio
import contextlib
import logging
import time

from django.conf import settings
from redis import RedisError

from dispatch import leases, presence, reporting, steps, topics, transports
from dispatch.claiming import Assignment, Claim
from dispatch.leases import Lease, LeaseLost
from dispatch.ledger import DISPATCHED, Ledger
from dispatch.models import Instance, Task
from dispatch.reporting import Fail, Hold, Message, Report, Undelivered
from reach_core import db, redis, runtime
from reach_core.errors import STORE_DOWN, InvalidRequest, ReachError
from reach_core.hints import Watch
from reach_core.outbound import OutboundError
from registry import lookups
from registry.models import Agent

logger = logging.getLogger(__name__)

_ADDRESS = presence.About(instance=Instance.ADDRESS)
_CLAIMED_AT_ONCE = 1000
_probing: set[int] = set()
_probed_at: dict[int, float] = {}


def pushed(agents: dict[int, Agent]) -> list[Agent]:
    return [a for a in agents.values() if a.transport != Agent.Transport.PULL and a.state != Agent.State.DISABLED]


async def probe_due() -> None:
    """Start a probe of each agent that no worker has probed within the heartbeat interval."""
    for agent in pushed(await lookups.agents()):
        if agent.pk not in _probing and await _our_turn(agent):
            _probing.add(agent.pk)
            _probed_at[agent.pk] = time.monotonic()
            runtime.spawn(_probe(agent))


async def _our_turn(agent: Agent) -> bool:
    """Without Redis, each worker probes on its own timer."""
    key, interval = f"reach:probed:{agent.pk}:{agent.address}", presence.heartbeat_interval()
    try:
        return bool(await redis.async_client().set(key, 1, nx=True, px=int(interval * 1000)))
    except RedisError:
        return time.monotonic() - _probed_at.get(agent.pk, float("-inf")) >= interval


async def _probe(agent: Agent) -> None:
    try:
        transport = transports.find(agent.transport)
        well = transport is not None and await transport.probe(agent)
    except OutboundError:
        well = False
    finally:
        _probing.discard(agent.pk)
    with contextlib.suppress(*STORE_DOWN):
        await steps.run(record_probes, (agent, well))


def record_probes(ledger: Ledger, probes: list[tuple[Agent, bool]]) -> list[None]:
    """One bad probe stops new tasks. Running ones are taken back only after a heartbeat timeout of bad probes."""
    instances = ledger.roster.register((agent.pk, _ADDRESS.instance) for agent, _ in probes)
    for agent, well in probes:
        instance = instances[agent.pk, _ADDRESS.instance]
        if well:
            instance.draining = False
            ledger.roster.heard_from(instance)
        elif not instance.draining:
            logger.warning("The agent %s failed its health probe", agent)
            presence.drain(ledger, instance)
    return [None] * len(probes)


def _awaited() -> set[int]:
    return set(Task.objects.filter(state=DISPATCHED).values_list("instance__agent_id", flat=True))


async def push_dispatched() -> bool:
    """Start every task that is dispatched to such an agent. Returns whether there may be more."""
    agents = pushed(await lookups.agents())
    awaited = await db.run(_awaited) if agents else set()
    return any(await asyncio.gather(*(_claim_for(agent) for agent in agents if agent.pk in awaited)))


async def _claim_for(agent: Agent) -> bool:
    claim = Claim(agent, _ADDRESS, most=_CLAIMED_AT_ONCE, hold=settings.REACH_HEARTBEAT_TIMEOUT_S)
    assignments = (await steps.claim(claim)).assignments
    for assignment in assignments:
        runtime.spawn(_push(agent, assignment))
    return len(assignments) == _CLAIMED_AT_ONCE


async def _push(agent: Agent, assignment: Assignment) -> None:
    lease = leases.read(assignment.lease)
    running = asyncio.ensure_future(_run(agent, assignment, lease))
    holding = asyncio.ensure_future(_hold(lease))
    try:
        await asyncio.wait([running, holding], return_when=asyncio.FIRST_COMPLETED)
    finally:
        running.cancel()
        holding.cancel()
        last, _ = await asyncio.gather(running, holding, return_exceptions=True)
    if not isinstance(last, BaseException):
        with contextlib.suppress(LeaseLost):
            await _tell(lease, [last])


async def _run(agent: Agent, assignment: Assignment, lease: Lease) -> Message:
    """Returns what remains to be said about the attempt."""

    async def report(reports: list[Report]) -> None:
        await _tell(lease, list(reports))

    try:
        if (transport := transports.find(agent.transport)) is None:
            raise OutboundError(f"The transport `{agent.transport}` is not installed.", sent=False)
        await transport.run(agent, assignment, report)
    except OutboundError as error:
        if not error.sent:
            return Undelivered(error.message, unreachable=True)
        return Fail(error={"code": "agent_lost", "message": error.message}, retry=True)
    except InvalidRequest as error:
        return Fail(error={"code": "invalid_answer", "message": f"The agent's answer is not valid. {error.message}"})
    except ReachError as error:
        return Fail(error={"code": error.code, "message": error.message})
    except Exception:
        logger.exception("Pushing the task %s to %s failed", assignment.id, agent)
        return Fail(error={"code": "internal_error", "message": "The task could not be pushed."}, retry=True)
    return Hold(None)


async def _hold(lease: Lease) -> None:
    """Keep the attempt for this worker, and return once it is over. If the worker dies, the task is requeued."""
    held = time.monotonic()
    with (
        contextlib.suppress(LeaseLost),
        Watch(topics.task(lease.task_id), every=presence.heartbeat_interval()) as looks,
    ):
        async for _ in looks:
            if time.monotonic() - held >= presence.heartbeat_interval() / 2:
                held = time.monotonic()
                await _tell(lease, [Hold(settings.REACH_HEARTBEAT_TIMEOUT_S)])
            with contextlib.suppress(*STORE_DOWN):
                await leases.live_task(lease)
        await asyncio.Future()  # The worker is stopping, and gives the agent until then to answer.


async def _tell(lease: Lease, messages: list[Message]) -> None:
    """The agent will not say it again, so an outage is waited out."""
    while True:
        try:
            receipts = await steps.run(reporting.report, [(lease, message) for message in messages])
        except STORE_DOWN:
            await asyncio.sleep(1)
            continue
        if receipts and isinstance(receipts[0], ReachError):
            raise receipts[0]
        return
