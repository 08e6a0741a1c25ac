"""Who has room for another task.

A task with unfinished sub-tasks lends its slot, and its place in the tenant's quotas, to deeper tasks. The deepest
tasks can therefore always run, and an instance holds at most its slots at each depth.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable

from dispatch import sql
from dispatch.ledger import Ledger
from dispatch.models import Instance, Lane
from registry import lookups
from registry.models import Agent

_HELD = """SELECT instance_id, tenant_id, CASE WHEN open_subtasks > 0 THEN depth END, COUNT(*)
    FROM dispatch_task WHERE instance_id IS NOT NULL GROUP BY 1, 2, 3"""


class Slots:
    def __init__(self, ledger: Ledger) -> None:
        self._now = ledger.now
        self._agents = lookups.agents.sync()
        self._tenants = lookups.tenants.sync()
        self._held: Counter[Hashable] = Counter()
        self._lent: defaultdict[Hashable, Counter[int]] = defaultdict(Counter)
        self._online: defaultdict[int, list[Instance]] = defaultdict(list)
        self._free: dict[tuple[int, int], list[Instance]] = {}
        agent_of = {}
        for instance in ledger.roster.online:
            agent_of[instance.pk] = instance.agent_id
            agent = self._agents.get(instance.agent_id)
            if not agent or agent.state != Agent.State.ACTIVE or instance.draining:
                continue
            if agent.transport == Agent.Transport.PULL or instance.name == Instance.ADDRESS:
                self._online[agent.pk].append(instance)
        for instance_id, tenant_id, lent_at, count in sql.fetch(_HELD) if self._online else ():
            for key in _keys(instance_id, agent_of.get(instance_id), tenant_id):
                self._held[key] += count
                if lent_at is not None:
                    self._lent[key][lent_at] += count

    def _used(self, key: Hashable, depth: int) -> int:
        lent = sum(count for at, count in self._lent[key].items() if at < depth) if depth else 0
        return self._held[key] - lent

    def _capacity(self, instance: Instance) -> int:
        return self._agents[instance.agent_id].slots_of(instance.slots)

    def room(self, instance: Instance, depth: int) -> int:
        """Its free slots. One that has stopped asking for tasks has none, though it is alive."""
        if instance.listening_until <= self._now and self._agents[instance.agent_id].transport == Agent.Transport.PULL:
            return 0
        return max(0, self._capacity(instance) - self._used(instance.pk, depth))

    def load(self, instance: Instance) -> tuple[float, float, int]:
        """Sorts the least loaded first, and among equals the one that has waited longest."""
        return self._held[instance.pk] / self._capacity(instance), instance.load, instance.turn

    def online(self, agent: Agent, lane: Lane) -> list[Instance]:
        return _able(self._online[agent.pk], lane)

    def free(self, agent: Agent, lane: Lane) -> list[Instance]:
        key = (agent.pk, lane.depth)
        if key not in self._free:
            self._free[key] = [instance for instance in self._online[agent.pk] if self.room(instance, lane.depth)]
        if not self._free[key] or not self._within_quotas(lane, agent):
            return []
        return _able(self._free[key], lane)

    def _within_quotas(self, lane: Lane, agent: Agent) -> bool:
        tenant = self._tenants.get(lane.tenant_id)
        if tenant is None or not tenant.enabled:
            return False
        limits = ((tenant.max_running_tasks, (tenant.pk,)), (tenant.max_slots_per_agent, (tenant.pk, agent.pk)))
        return all(limit is None or self._used(key, lane.depth) < limit for limit, key in limits)

    def take(self, instance: Instance, lane: Lane) -> None:
        for key in _keys(instance.pk, instance.agent_id, lane.tenant_id):
            self._held[key] += 1
        for (agent_id, depth), free in self._free.items():
            if agent_id == instance.agent_id and not self.room(instance, depth):
                free[:] = [other for other in free if other is not instance]


def _keys(instance_id: int, agent_id: int | None, tenant_id: int) -> tuple[Hashable, ...]:
    """What a held task counts against: its instance, its tenant, and its tenant's share of the agent."""
    return instance_id, (tenant_id,), (tenant_id, agent_id)


def _able(instances: list[Instance], lane: Lane) -> list[Instance]:
    return [i for i in instances if i.skills is None or all(skill in i.skills for skill in lane.skills)]
