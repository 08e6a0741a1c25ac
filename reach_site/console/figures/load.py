"""Who holds and awaits tasks right now."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from django.db.models import Count, QuerySet, Sum

from dispatch.models import Instance, Lane, Task
from registry.models import Agent


@dataclass
class InstanceLoad:
    instance: Instance
    held: int
    slots: int

    @property
    def state(self) -> str:
        return "offline" if not self.instance.online else "draining" if self.instance.draining else "online"


@dataclass
class AgentLoad:
    agent: Agent
    instances: list[InstanceLoad] = field(default_factory=list)

    @property
    def online(self) -> int:
        return sum(load.instance.online for load in self.instances)

    @property
    def held(self) -> int:
        return sum(load.held for load in self.instances)

    @property
    def slots(self) -> int:
        return sum(load.slots for load in self.instances if load.instance.online)

    @property
    def seen_at(self) -> datetime | None:
        return max((load.instance.seen_at for load in self.instances), default=None)

    @property
    def state(self) -> str:
        if self.agent.state != Agent.State.ACTIVE:
            return self.agent.state
        return "online" if self.online else "offline" if self.instances else "not_started"


def held_tasks() -> QuerySet[Task]:
    return Task.objects.filter(instance__isnull=False)


def of_agents(agents: Iterable[Agent]) -> list[AgentLoad]:
    loads = {agent.pk: AgentLoad(agent) for agent in agents}
    held = defaultdict(int, held_tasks().values_list("instance").annotate(tasks=Count("instance")))
    for instance in Instance.objects.filter(agent__in=list(loads)).defer("tools").order_by("-online", "name"):
        limit = loads[instance.agent_id].agent.max_concurrency
        slots = limit if instance.slots is None else min(limit, instance.slots)
        loads[instance.agent_id].instances.append(InstanceLoad(instance, held[instance.pk], slots))
    return list(loads.values())


def running_by_tenant() -> Counter[int]:
    # Counted here: to group them, SQLite would walk the tenants' index of every task.
    return Counter(held_tasks().values_list("tenant", flat=True))


def waiting_by_tenant() -> Counter[int]:
    return Counter(dict(Lane.objects.values_list("tenant").annotate(tasks=Sum("pending"))))
