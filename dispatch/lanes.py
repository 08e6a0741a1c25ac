"""The queue as one transaction sees it: its lanes and their lengths."""

from functools import cached_property

from dispatch import sql
from dispatch.models import Lane, Task
from reach_core import rows


class Lanes:
    def __init__(self) -> None:
        self._new: dict[int, Lane] = {}
        self._changed: dict[int, Lane] = {}

    @cached_property
    def by_id(self) -> dict[int, Lane]:
        return {lane.id: lane for lane in sql.select(Lane, "TRUE")}

    def enter(self, task: Task, for_agent: int | None = None, for_instance: int | None = None) -> None:
        skills = sorted(task.skills)
        task.lane = key = sql.key_of(task.tenant_id, skills, task.priority, task.depth, for_agent, for_instance)
        if key not in self.by_id:
            self.by_id[key] = self._new[key] = Lane(
                id=key,
                tenant_id=task.tenant_id,
                skills=skills,
                priority=task.priority,
                depth=task.depth,
                for_agent=for_agent,
                for_instance=for_instance,
            )
        self.resize(self.by_id[key], 1)

    def leave(self, task: Task) -> None:
        if task.lane is not None and (lane := self.by_id.get(task.lane)):
            self.resize(lane, -1)
        task.lane = None

    def resize(self, lane: Lane, change: int) -> None:
        lane.pending += change
        self._changed[lane.id] = lane

    def save(self) -> None:
        rows.insert([lane for lane in self._new.values() if lane.pending])
        rows.update([lane for lane in self._changed.values() if lane.id not in self._new], ["pending", "turn"])
