"""What strategies keep from one pass to the next: rotations' credits and sessions' homes."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

from dispatch import sql
from dispatch.models import Instance, Rotation, Session
from dispatch.routing.plans import Target
from reach_core import rows
from registry.models import Route

_REFRESH_SESSION_AFTER = timedelta(hours=1)


def smooth_pick(credits: list[int], weights: Sequence[int]) -> int:
    """One step of smooth weighted round robin: 4 and 1 give A A B A A, never a run of one. Changes `credits`."""
    for index, weight in enumerate(weights):
        credits[index] += weight
    picked = credits.index(max(credits))
    credits[picked] -= sum(weights)
    return picked


class Rotations:
    def __init__(self) -> None:
        self._used: dict[int, Rotation] = {}

    def next(self, route: Route, targets: Sequence[Target]) -> Target:
        if len(targets) == 1:
            return targets[0]
        key = sql.key_of(route.pk, [(target.agent.pk, target.weight) for target in targets])
        if key not in self._used:
            self._used |= rows.locked([Rotation(id=key, route_id=route.pk, credits=[0] * len(targets))])
        return targets[smooth_pick(self._used[key].credits, [target.weight for target in targets])]

    def save(self) -> None:
        rows.update(list(self._used.values()), ["credits"])


class Sessions:
    def __init__(self, now: datetime) -> None:
        self._now = now
        self._known: dict[int, Session] = {}
        self._changed: dict[int, Session] = {}

    def load(self, keys: Collection[int]) -> None:
        if missing := {key for key in keys if key not in self._known}:
            self._known |= {session.id: session for session in sql.select(Session, *sql.one_of("id", missing))}

    def home(self, key: int) -> int | None:
        return self._known[key].instance_id if key in self._known else None

    def settle(self, key: int, instance: Instance) -> None:
        if self.home(key) != instance.pk or self._now - self._known[key].used_at > _REFRESH_SESSION_AFTER:
            self._known[key] = self._changed[key] = Session(id=key, instance_id=instance.pk, used_at=self._now)

    def save(self) -> None:
        changed = list(self._changed.values())
        rows.insert(changed, ignore_conflicts=True)
        rows.update(changed, ["instance", "used_at"])
