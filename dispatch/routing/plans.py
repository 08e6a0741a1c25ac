"""The agents that may do a tenant's task, and the route that spreads such tasks over them."""

from dataclasses import dataclass

from registry import lookups
from registry.cache import cached
from registry.models import Agent, Route, RouteTarget


@dataclass(frozen=True, slots=True)
class Target:
    agent: Agent
    weight: int = 1


@dataclass(frozen=True, slots=True)
class Plan:
    targets: tuple[Target, ...]
    fallbacks: tuple[Target, ...] = ()
    route: Route | None = None
    strategy: str = Route.Strategy.LEAST_LOADED.value
    spills: bool = False

    @property
    def rotates(self) -> bool:
        return self.strategy in ROTATIONS


ROTATIONS = (Route.Strategy.ROUND_ROBIN.value, Route.Strategy.WEIGHTED_ROUND_ROBIN.value)


@cached(Agent)
def _agents_by_owner() -> dict[int | None, dict[str, Agent]]:
    owners: dict[int | None, dict[str, Agent]] = {}
    for agent in lookups.agents.sync().values():
        owners.setdefault(agent.tenant_id, {})[agent.name] = agent
    return owners


def agents_of(tenant_id: int) -> list[Agent]:
    owners = _agents_by_owner.sync()
    return list((owners.get(None, {}) | owners.get(tenant_id, {})).values())


@cached(Route, RouteTarget)
def _routes() -> dict[tuple[int | None, str], list[Route]]:
    routes: dict[tuple[int | None, str], list[Route]] = {}
    for route in Route.objects.filter(enabled=True).prefetch_related("targets"):
        routes.setdefault((route.tenant_id, route.skill), []).append(route)
    return routes


@cached(Agent, Route, RouteTarget)
def plan_for(tenant_id: int, skills: tuple[str, ...]) -> Plan:
    """`skills` is sorted. A plan with no targets means that no registered agent has them all."""
    able = {agent.pk: agent for agent in agents_of(tenant_id) if set(skills) <= set(agent.skills)}
    routes = _routes.sync()
    for owner in (tenant_id, None):
        matching = [route for skill in skills for route in routes.get((owner, skill), ())]
        for route in sorted(matching, key=lambda route: route.name):
            if plan := _by_route(route, able):
                return plan
    return Plan(tuple(map(Target, able.values())))


def _by_route(route: Route, able: dict[int, Agent]) -> Plan | None:
    """None if none of the route's agents can do the task."""
    listed = list(route.targets.all())
    weighted = route.strategy == Route.Strategy.WEIGHTED_ROUND_ROBIN

    def those(fallback: bool) -> tuple[Target, ...]:
        return tuple(
            Target(able[row.agent_id], row.weight if weighted else 1)
            for row in listed
            if row.fallback == fallback and row.agent_id in able and row.weight
        )

    targets, fallbacks = those(fallback=False), those(fallback=True)
    if all(row.fallback for row in listed):
        reserved = {row.agent_id for row in listed}
        targets = tuple(Target(agent) for agent in able.values() if agent.pk not in reserved)
    if not targets and not fallbacks:
        return None
    return Plan(targets or fallbacks, fallbacks if targets else (), route, route.strategy, route.when_full == "spill")
