"""Where the next task of one lane should go."""

from dataclasses import dataclass
from typing import Any

from dispatch import sql
from dispatch.models import Instance, Lane, Task
from dispatch.routing.memory import Rotations, Sessions
from dispatch.routing.plans import Target, plan_for
from dispatch.routing.slots import Slots
from registry.models import Agent, Route


@dataclass(slots=True)
class Place:
    agent: Agent
    instance: Instance
    why: dict[str, Any]


@dataclass(slots=True)
class Wait:
    """The task belongs with an agent or instance that is full. It steps aside, so that those behind it can go."""

    for_agent: int | None = None
    for_instance: int | None = None


class Chooser:
    def __init__(self, lane: Lane, slots: Slots, rotations: Rotations, sessions: Sessions) -> None:
        self.lane = lane
        self._slots, self._rotations, self._sessions = slots, rotations, sessions
        self._plan = plan_for.sync(lane.tenant_id, tuple(lane.skills))
        self._sticky = self._plan.strategy == Route.Strategy.STICKY

    def free(self) -> list[Instance]:
        """The instances that could take one of the lane's tasks now."""
        if not self._plan.spills and (home := self._home(self.lane.for_instance)):
            free = self._slots.free(home[0], self.lane)
            return [instance for instance in free if instance is home[1]]
        return [instance for target in self._pool() for instance in self._slots.free(target.agent, self.lane)]

    def session_key(self, task: Task) -> int | None:
        if not (self._sticky and self._plan.route and task.session_id):
            return None
        return sql.key_of(task.tenant_id, self._plan.route.pk, task.session_id)

    def choose(self, task: Task) -> Place | Wait | None:
        """None if there is no room for any of the lane's tasks."""
        if not (free := self.free()):
            return None
        if self._plan.rotates:
            return self._by_rotation()
        if (session := self.session_key(task)) is None:
            return self._least_loaded(free, "least loaded")
        home = self._home(self._sessions.home(session))
        if home is None:
            place = self._least_loaded(free, "the session had no live instance")
        elif home[1] in self._slots.free(home[0], self.lane):
            place = self._place(home[1], "the session's instance")
        elif self._plan.spills:
            return self._least_loaded(free, "the session's instance was full")
        else:
            return Wait(for_instance=home[1].pk)
        self._sessions.settle(session, place.instance)
        return place

    def _pool(self) -> list[Target]:
        """The agents to choose among. Where the route queues, some may be full."""
        plan, slots = self._plan, self._slots
        usable = slots.free if plan.spills else slots.online
        pool = [target for target in plan.targets if usable(target.agent, self.lane)]
        pool = pool or [target for target in plan.fallbacks if usable(target.agent, self.lane)]
        if not plan.rotates:
            return pool
        top = max((target.agent.priority for target in pool), default=0)
        pool = [target for target in pool if target.agent.priority == top]
        return [target for target in pool if target.agent.pk == self.lane.for_agent] or pool

    def _home(self, instance_id: int | None) -> tuple[Agent, Instance] | None:
        """The instance, if it is still one that the route may use."""
        if instance_id is None or not self._sticky:
            return None
        for target in self._plan.targets + self._plan.fallbacks:
            for instance in self._slots.online(target.agent, self.lane):
                if instance.pk == instance_id:
                    return target.agent, instance
        return None

    def _by_rotation(self) -> Place | Wait:
        assert self._plan.route
        agent = self._rotations.next(self._plan.route, self._pool()).agent
        if not (free := self._slots.free(agent, self.lane)):
            return Wait(for_agent=agent.pk)
        return self._place(min(free, key=lambda instance: instance.turn), "its turn")

    def _least_loaded(self, free: list[Instance], reason: str) -> Place:
        if len(free) > 1:
            rank = {target.agent.pk: -target.agent.priority for target in self._plan.targets + self._plan.fallbacks}
            free = [min(free, key=lambda instance: (rank[instance.agent_id], self._slots.load(instance)))]
        return self._place(free[0], reason)

    def _place(self, instance: Instance, reason: str) -> Place:
        plan = self._plan
        agent = next((target.agent for target in plan.targets if target.agent.pk == instance.agent_id), None)
        if agent is None:
            agent = next(target.agent for target in plan.fallbacks if target.agent.pk == instance.agent_id)
            reason = f"fallback: {reason}"
        route = plan.route.name if plan.route else None
        return Place(agent, instance, {"route": route, "strategy": plan.strategy, "reason": reason})
