"""Claims that are waiting in this process. A commit that routes a task to one hands it over there and then."""

import asyncio
from typing import Self

from django.db import transaction

from dispatch import claiming, topics
from dispatch.claiming import Claim, Claimed
from dispatch.ledger import DISPATCHED, Ledger
from reach_core import hints

# Shared between the loop and a database thread. Whichever pops a spot has it.
_spots: dict[str, "Spot"] = {}


class Spot:
    """One for each instance. Any further claims of that instance are left to hints."""

    def __init__(self, claim: Claim) -> None:
        self.claim = claim
        self.topic = topics.work(claim.agent.pk, claim.about.instance)
        self.taken = False  # A transaction has it. If that commits, `claimed` is set before it returns.
        self.claimed: Claimed | None = None
        self._loop = asyncio.get_running_loop()
        self._parked = False

    def __enter__(self) -> Self:
        self._parked = _spots.setdefault(self.topic, self) is self
        return self

    def __exit__(self, *error: object) -> None:
        if self._parked:
            self.taken = _spots.get(self.topic) is not self or _spots.pop(self.topic, None) is None

    def fill(self, claimed: Claimed) -> None:
        self.claimed = claimed
        self._loop.call_soon_threadsafe(hints.wake, [self.topic])


def serve(ledger: Ledger) -> None:
    spots, instances = [], []
    for pk in {task.instance_id for task in ledger.tasks.values() if task.state == DISPATCHED} if _spots else ():
        instance = ledger.roster.get(pk or 0)
        if instance and (spot := _spots.pop(topics.work(instance.agent_id, instance.name), None)):
            spots.append(spot)
            instances.append(instance)
    if not spots:
        return
    outcomes = claiming.collect(ledger, [spot.claim for spot in spots], instances)

    def fill() -> None:
        for spot, claimed in zip(spots, outcomes, strict=True):
            spot.fill(claimed)

    transaction.on_commit(fill, robust=True)
