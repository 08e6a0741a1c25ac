"""The instances as one transaction sees them."""

from collections.abc import Collection, Iterable
from datetime import datetime
from functools import cached_property

from dispatch import sql
from dispatch.models import Instance
from reach_core import rows

_CHANGING = "online draining slots skills tools load lists_tasks stops seen_at listening_until turn".split()


class Roster:
    """Each instance is one object, however it was found."""

    def __init__(self, now: datetime) -> None:
        self._now = now
        self._known: dict[int, Instance] = {}
        self._changed: dict[int, Instance] = {}

    def _select(self, where: str, params: Collection[object] = ()) -> list[Instance]:
        return [self._known.setdefault(found.pk, found) for found in sql.select(Instance, where, list(params))]

    def get(self, pk: int) -> Instance | None:
        return self._known.get(pk) or next(iter(self._select("id = %s", [pk])), None)

    @cached_property
    def online(self) -> list[Instance]:
        """For routing, which comes after every step that changes who is online."""
        self._select("online IN (TRUE)")
        return [instance for instance in self._known.values() if instance.online]

    def register(self, names: Iterable[tuple[int, str]]) -> dict[tuple[int, str], Instance]:
        """By (agent id, name). Those that are new, or have been forgotten, are created."""
        wanted = set(names)
        of_agents, params = sql.one_of("agent_id", {agent for agent, _ in wanted})
        where = f"{of_agents} AND name IN ({', '.join(['%s'] * len(wanted))})"
        found = {(i.agent_id, i.name): i for i in self._select(where, [*params, *(name for _, name in wanted)])}
        new = [Instance(agent_id=agent, name=name, listening_until=self._now) for agent, name in wanted - found.keys()]
        for instance in Instance.objects.bulk_create(new) if new else ():
            found[instance.agent_id, instance.name] = self._known[instance.pk] = instance
        return found

    def heard_from(self, instance: Instance) -> None:
        instance.online, instance.seen_at = True, self._now
        self.changed(instance)

    def changed(self, instance: Instance) -> None:
        self._changed[instance.pk] = instance

    def save(self) -> None:
        rows.update(list(self._changed.values()), _CHANGING)
