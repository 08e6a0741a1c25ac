"""Run whatever is waiting to change tasks in one transaction, with one pass of routing.

A slot that a report frees is filled, and handed to a claim, in the commit that stores the report.
"""

import asyncio
import functools
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, TypeVar

from dispatch import claiming, parking, sql, topics
from dispatch.claiming import Claim, Claimed
from dispatch.ledger import DISPATCHED, Ledger
from dispatch.routing import placing
from reach_core import db
from reach_core.batching import shared_commits
from registry import lookups
from registry.models import Agent

Item = TypeVar("Item")
Result = TypeVar("Result")
Action = Callable[[Ledger, list[Item]], Sequence[Result]]


def _run(steps: list[tuple[Action[Any, Any], Any]], *, shared: bool = False) -> list[Any]:
    ledger = Ledger()
    positions: dict[Action[Any, Any], list[int]] = {}
    for position, (action, _) in enumerate(steps):
        positions.setdefault(action, []).append(position)
    claims_at = positions.pop(claiming.announce, [])
    outcomes: dict[int, Any] = {}
    for action, own in positions.items():
        outcomes.update(zip(own, action(ledger, [steps[position][1] for position in own]), strict=True))
    claims = [steps[position][1] for position in claims_at]
    instances = claiming.announce(ledger, claims) if claims else []
    if placing.route(ledger):
        _jobs().route.wake()
    if claims:
        outcomes.update(zip(claims_at, claiming.collect(ledger, claims, instances), strict=True))
    if shared:
        parking.serve(ledger)
    _call_for_collection(ledger)
    ledger.save()
    return [outcomes[position] for position in range(len(steps))]


def _call_for_collection(ledger: Ledger) -> None:
    for pk in {task.instance_id for task in ledger.tasks.values() if task.state == DISPATCHED}:
        if instance := ledger.roster.get(pk or 0):
            agent = lookups.agents.sync().get(instance.agent_id)
            if agent and agent.transport != Agent.Transport.PULL:
                _jobs().push.wake()
            else:
                ledger.topics.add(topics.work(instance.agent_id, instance.name))


def _jobs() -> Any:
    return import_module("dispatch.jobs")  # Its jobs run steps.


_shared = shared_commits(functools.partial(_run, shared=True), max_items=200)


def run_now(action: Action[Item, Result], items: Sequence[Item]) -> list[Result]:
    """From synchronous code. Inside a transaction of the caller's, it holds the dispatch lock until that ends."""
    return db.committed(_run, [(action, item) for item in items])


def route_now() -> None:
    if sql.fetch("SELECT 1 FROM dispatch_lane WHERE pending > 0 LIMIT 1"):
        db.committed(_run, [])


def run(action: Action[Item, Result], item: Item) -> asyncio.Future[Any]:
    """In a commit shared with this process's other steps. An outcome that is an exception is raised."""
    return _shared.submit((action, item))


async def served(spot: parking.Spot) -> Claimed:
    """What a spot that was taken got. Shared commits run in turn, so an empty step waits out the one that took it."""
    if spot.claimed is None:
        await run(_nothing, None)
    return spot.claimed or Claimed([], closed=False)


def _nothing(ledger: Ledger, items: list[None]) -> list[None]:
    return items


def claim(item: Claim) -> asyncio.Future[Claimed]:
    return run(claiming.announce, item)
