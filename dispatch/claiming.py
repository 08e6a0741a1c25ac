"""Hand dispatched tasks to the instances that ask for them."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated, Any
from uuid import UUID

import msgspec
from django.db import connection

from dispatch import presence, spares, sql
from dispatch.leases import Lease
from dispatch.ledger import DISPATCHED, Ledger
from dispatch.models import Instance, Lane, Task
from dispatch.routing.placing import rank
from dispatch.routing.plans import plan_for
from dispatch.signals import handing_over
from reach_core import tracing
from registry import lookups
from registry.models import Agent

_BETWEEN_CLAIMS_S = 2  # How soon an instance whose claim has returned can be expected to send the next.


class ClaimRequest(presence.About):
    max: Annotated[int, msgspec.Meta(ge=0, le=1000)] = 1


class Assignment(msgspec.Struct):
    """A task as its agent receives it."""

    id: UUID
    lease: str
    attempt: int
    max_attempts: int
    skills: list[str]
    input: Any
    tenant: str
    priority: str
    session_id: str | None
    user_id: str | None
    parent_id: UUID | None
    depth: int
    trace_id: str
    traceparent: str
    deadline: datetime | None
    token_budget: int
    tokens_used: int
    checkpoint: Any
    writes: list[Any] = []


@dataclass(slots=True)
class Claim(presence.Visit):
    most: int = 1
    stays: float = 0  # If it gets nothing, it will look again within this many seconds.
    hold: float | None = None  # For a worker that pushes: see `reporting.Hold`.
    connection: str = ""  # The client's end of it, unless a proxy stands between.

    @property
    def asks(self) -> dict[str, Any]:
        return {"max": self.most, "connection": self.connection}


@dataclass(slots=True)
class Claimed:
    assignments: list[Assignment]
    closed: bool  # The instance is draining or gone, so there is no point in waiting.


def announce(ledger: Ledger, claims: list[Claim]) -> list[Instance]:
    """The half of a claim that comes before routing."""
    visits: list[presence.Visit] = list(claims)
    instances = presence.arrive(ledger, visits)
    presence.reconcile(ledger, visits, instances)
    for claim, instance in zip(claims, instances, strict=True):
        if claim.first and claim.agent.transport == Agent.Transport.PULL:
            instance.draining = False
        if claim.most:
            _expect(ledger, instance, 0)
    where, params = sql.one_of("instance_id", {instance.pk for instance in instances})
    doubted = connection.ops.adapt_datetimefield_value(ledger.now - timedelta(seconds=presence.heartbeat_interval()))
    unheard = "unconfirmed IS NOT NULL AND started_at < %s AND spare_attempt <= attempt"
    ledger.select(f"{where} AND (state = '{DISPATCHED}' OR ({unheard}))", [*params, doubted])
    _make_way(ledger, {instance.pk: (claim.agent, instance) for claim, instance in zip(claims, instances, strict=True)})
    return instances


def _make_way(ledger: Ledger, claiming: dict[int, tuple[Agent, Instance]]) -> None:
    """An instance that takes fewer tasks than it has slots must not have a later, more urgent task wait behind them."""
    set_aside = [task for task in ledger.tasks.values() if task.state == DISPATCHED and task.instance_id in claiming]
    waiting: defaultdict[int, list[Lane]] = defaultdict(list)
    for lane in ledger.lanes.by_id.values() if set_aside else ():
        if lane.pending > 0:
            waiting[lane.tenant_id].append(lane)
    for task in set_aside:
        ahead = (lane for lane in waiting[task.tenant_id] if rank(lane) < rank(task))
        if any(_could_take(*claiming[task.instance_id or 0], lane) for lane in ahead):
            presence.recall(ledger, task)


def _could_take(agent: Agent, instance: Instance, lane: Lane) -> bool:
    return (
        lane.for_agent in (None, agent.pk)
        and lane.for_instance in (None, instance.pk)
        and (instance.skills is None or set(lane.skills) <= set(instance.skills))
        and any(target.agent.pk == agent.pk for target in plan_for.sync(lane.tenant_id, tuple(lane.skills)).targets)
    )


def _in_order(tasks: list[Task]) -> list[Task]:
    """Tenants keep the turns that routing gave them, and each uses its turns for its most urgent tasks."""
    own: defaultdict[int, list[Task]] = defaultdict(list)
    for task in sorted(tasks, key=lambda task: (rank(task), task.id.int), reverse=True):
        own[task.tenant_id].append(task)
    return [own[task.tenant_id].pop() for task in sorted(tasks, key=lambda task: (task.dispatched_at, task.id.int))]


def collect(ledger: Ledger, claims: list[Claim], instances: list[Instance]) -> list[Claimed]:
    """The half that comes after."""
    ready: defaultdict[int | None, list[Task]] = defaultdict(list)
    unconfirmed: defaultdict[int | None, list[Task]] = defaultdict(list)
    for task in list(ledger.tasks.values()):
        if task.state == DISPATCHED and not ledger.end_if_overdue(task):
            ready[task.instance_id].append(task)
        elif task.unconfirmed:
            unconfirmed[task.instance_id].append(task)
    for tasks in ready.values():
        tasks[:] = _in_order(tasks)
    outcomes, again = [], []
    for claim, instance in zip(claims, instances, strict=True):
        doubted = [] if instance.lists_tasks else unconfirmed[instance.pk]
        spared = [task for task in doubted if task.unconfirmed and spares.weigh(ledger, task, claim.asks)][: claim.most]
        waiting, room = ready[instance.pk], claim.most - len(spared)
        tasks = [task for task in waiting[:room] if task.state == DISPATCHED]
        del waiting[:room]
        assignments = [_spare(ledger, task, claim) for task in spared]
        assignments += [_start(ledger, task, claim, instance) for task in tasks]
        if claim.most and not assignments:
            _expect(ledger, instance, claim.stays)
        again += [
            (task, a) for task, a in zip(spared + tasks, assignments, strict=True) if a.attempt > 1 or task.retry_of
        ]
        outcomes.append(Claimed(assignments, instance.draining))
    if again:
        handovers: list[tuple[Task, dict[str, Any]]] = [(task, {}) for task, _ in again]
        handing_over.send(Task, handovers=handovers)
        for (_, assignment), (_, added) in zip(again, handovers, strict=True):
            for name, value in added.items():
                setattr(assignment, name, value)
    return outcomes


def _expect(ledger: Ledger, instance: Instance, seconds: float) -> None:
    until = ledger.now + timedelta(seconds=seconds + _BETWEEN_CLAIMS_S)
    instance.listening_until = max(instance.listening_until, until)


def _start(ledger: Ledger, task: Task, claim: Claim, instance: Instance) -> Assignment:
    watched = instance.lists_tasks or claim.agent.transport != Agent.Transport.PULL
    ledger.start(task, claim.hold, None if watched else claim.asks)
    return _assignment(task, claim, task.attempt, task.max_attempts)


def _spare(ledger: Ledger, task: Task, claim: Claim) -> Assignment:
    ledger.note_spare(task, task.attempt + 1)
    return _assignment(task, claim, task.spare_attempt, task.max_attempts + 1)


def _assignment(task: Task, claim: Claim, attempt: int, max_attempts: int) -> Assignment:
    return Assignment(
        id=task.id,
        lease=Lease(task.id, attempt, task.tenant_id, claim.agent.pk).token(),
        attempt=attempt,
        max_attempts=max_attempts,
        skills=task.skills,
        input=task.input,
        tenant=(lookups.tenants.sync().get(task.tenant_id) or task.tenant).name,
        priority=task.priority,
        session_id=task.session_id or None,
        user_id=task.user_id or None,
        parent_id=task.parent_id,
        depth=task.depth,
        trace_id=task.trace_id,
        traceparent=tracing.traceparent(task.trace_id, task.id),
        deadline=task.deadline,
        token_budget=task.token_budget,
        tokens_used=task.tokens_used,
        checkpoint=task.checkpoint,
    )
