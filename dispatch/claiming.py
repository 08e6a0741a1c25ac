"""Hand dispatched tasks to the instances that ask for them."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated, Any
from uuid import UUID

import msgspec

from dispatch import presence, sql
from dispatch.leases import Lease
from dispatch.ledger import DISPATCHED, Ledger
from dispatch.models import Instance, Task
from dispatch.routing.placing import RANK
from dispatch.signals import handing_over
from reach_core import tracing
from registry import lookups
from registry.models import Agent

_BETWEEN_CLAIMS_S = 2  # How soon an instance whose claim has returned can be expected to send the next.


class ClaimRequest(presence.About):
    max: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 1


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
        _expect(ledger, instance, 0)
    where, params = sql.one_of("instance_id", {instance.pk for instance in instances})
    ledger.select(f"{where} AND state = '{DISPATCHED}'", params)
    return instances


def collect(ledger: Ledger, claims: list[Claim], instances: list[Instance]) -> list[Claimed]:
    """The half that comes after."""
    ready: defaultdict[int | None, list[Task]] = defaultdict(list)
    for task in list(ledger.tasks.values()):
        if task.state == DISPATCHED and not ledger.end_if_overdue(task):
            ready[task.instance_id].append(task)
    for tasks in ready.values():
        tasks.sort(key=lambda task: (task.dispatched_at, RANK[task.priority], task.id.int))
    outcomes, again = [], []
    for claim, instance in zip(claims, instances, strict=True):
        waiting = ready[instance.pk]
        tasks = [task for task in waiting[: claim.most] if task.state == DISPATCHED]
        del waiting[: claim.most]
        if not tasks:
            _expect(ledger, instance, claim.stays)
        assignments = [_start(ledger, task, claim) for task in tasks]
        again += [(task, a) for task, a in zip(tasks, assignments, strict=True) if task.attempt > 1 or task.retry_of]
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


def _start(ledger: Ledger, task: Task, claim: Claim) -> Assignment:
    ledger.start(task, claim.hold)
    return Assignment(
        id=task.id,
        lease=Lease(task.id, task.attempt, task.tenant_id, claim.agent.pk).token(),
        attempt=task.attempt,
        max_attempts=task.max_attempts,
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
