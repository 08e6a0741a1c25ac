"""Instances making themselves known, by a claim, a heartbeat or a probe, and going away."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Any
from uuid import UUID

import msgspec
from django.conf import settings

from dispatch import sql, topics
from dispatch.ledger import CLAIM_LOST, DISPATCHED, RUNNING, Ledger, problem
from dispatch.models import Attempt, Instance, Task
from dispatch.routing.plans import ROTATIONS
from reach_core.shapes import Label, Shape
from registry.models import Agent

Seconds = Annotated[float, msgspec.Meta(ge=0)]
Names = Annotated[list[Label], msgspec.Meta(max_length=10_000)]


class Held(Shape):
    id: UUID
    attempt: int


class About(Shape, kw_only=True):
    """What an instance says of itself. A field that is left out keeps its value."""

    instance: Annotated[str, msgspec.Meta(min_length=1, max_length=200, pattern=r"^[^\x00\ud800-\udfff]*$")]
    slots: Annotated[int, msgspec.Meta(ge=1, le=1_000_000)] | None = None
    skills: Names | None = None
    tools: Names | None = None
    load: float | None = None
    running: Annotated[list[Held], msgspec.Meta(max_length=100_000)] | None = None
    wait: Seconds = 0


class HeartbeatRequest(About):
    drain: bool = False
    leave: bool = False


@dataclass(slots=True)
class Visit:
    agent: Agent
    about: About
    first: bool = True  # A request that waits visits again, and what it said of the instance is by then old.


def heartbeat_interval() -> float:
    return settings.REACH_HEARTBEAT_TIMEOUT_S / 3


def arrive(ledger: Ledger, visits: list[Visit]) -> list[Instance]:
    found = ledger.roster.register((visit.agent.pk, visit.about.instance) for visit in visits)
    instances = [found[visit.agent.pk, visit.about.instance] for visit in visits]
    for visit, instance in zip(visits, instances, strict=True):
        if visit.first or instance.online:
            ledger.roster.heard_from(instance)
        for name in ("slots", "skills", "tools", "load") if visit.first else ():
            if (value := getattr(visit.about, name)) is not None:
                setattr(instance, name, value)
        instance.lists_tasks |= visit.about.running is not None
    return instances


def heartbeat(ledger: Ledger, visits: list[Visit]) -> list[list[dict[str, Any]]]:
    """For each visit, the attempts to stop."""
    instances = arrive(ledger, visits)
    unheld = reconcile(ledger, visits, instances)
    replies = []
    for visit, instance, notices in zip(visits, instances, unheld, strict=True):
        if visit.first and isinstance(visit.about, HeartbeatRequest):
            if visit.about.leave:
                _leave(ledger, instance)
            elif visit.about.drain:
                drain(ledger, instance)
        replies.append(notices + [notice for notice in instance.stops or () if notice not in notices])
        instance.stops = None
        ledger.roster.changed(instance)
    return replies


def reconcile(ledger: Ledger, visits: list[Visit], instances: list[Instance]) -> list[list[dict[str, Any]]]:
    """Requeue what the instances do not know that they hold, and return what they wrongly think they do."""
    listing = [i for visit, i in zip(visits, instances, strict=True) if visit.first and visit.about.running is not None]
    held: dict[int | None, dict[tuple[UUID, int], Task]] = {instance.pk: {} for instance in listing}
    for task in ledger.held_by(listing, light=True) if listing else ():
        if task.state == RUNNING:
            held[task.instance_id][task.id, task.attempt] = task
    long_ago = ledger.now - timedelta(seconds=heartbeat_interval())
    notices: list[list[dict[str, Any]]] = []
    for visit, instance in zip(visits, instances, strict=True):
        if not visit.first or visit.about.running is None:
            notices.append([])
            continue
        listed = {(item.id, item.attempt) for item in visit.about.running}
        for key, task in held[instance.pk].items():
            if key not in listed and task.state == RUNNING and task.started_at and task.started_at < long_ago:
                ledger.retry(task, CLAIM_LOST, stopped=True)
        notices.append(_stop_notices(ledger, visit, listed - held[instance.pk].keys()))
    return notices


def _stop_notices(ledger: Ledger, visit: Visit, unheld: set[tuple[UUID, int]]) -> list[dict[str, Any]]:
    """An attempt that the agent itself ended needs none: its reply is merely on the way."""
    if not unheld:
        return []
    stored = sql.select(Attempt, *sql.one_of("task_id", [pk for pk, _ in unheld]))
    ended = {(a.task_id, a.number): a for a in (*stored, *ledger.attempts) if a.agent_name == visit.agent.name}
    attempts = [ended.get(key) or Attempt(task_id=key[0], number=key[1], stopped=True) for key in unheld]
    return [attempt.stop_notice() for attempt in attempts if attempt.stopped]


def recall(ledger: Ledger, task: Task) -> None:
    """Take back a task that was dispatched and never claimed. It keeps the turn that a rotation gave it."""
    instance = ledger.roster.get(task.instance_id or 0)
    rotated = (task.routing or {}).get("strategy") in ROTATIONS
    ledger.queue(task, for_agent=instance.agent_id if instance and rotated else None)


def drain(ledger: Ledger, instance: Instance) -> list[Task]:
    """Give the instance nothing more. Returns the tasks that it is still running."""
    instance.draining = True
    ledger.roster.changed(instance)
    ledger.topics.add(topics.work(instance.agent_id, instance.name))
    tasks = ledger.held_by([instance])
    for task in tasks:
        if task.state == DISPATCHED:
            recall(ledger, task)
    return [task for task in tasks if task.state == RUNNING]


def _leave(ledger: Ledger, instance: Instance) -> None:
    instance.online = False
    left = problem("agent_left", f"The instance `{instance.name}` shut down before it finished.")
    for task in drain(ledger, instance):
        if task.state == RUNNING:
            # A deployment should not use up attempts, but a task that allows only one must not run twice.
            ledger.retry(task, left, stopped=True, counts=task.max_attempts == 1)
