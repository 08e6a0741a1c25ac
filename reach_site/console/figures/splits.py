"""How a route means to spread its tasks, and how it has."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from dispatch.models import Task
from registry.models import Route

SAMPLE = 5000


@dataclass
class Share:
    agent_name: str
    intended: float | None  # Percent. None if the strategy promises no share.
    actual: float | None
    tasks: int
    fallback: bool


def of_routes(routes: list[Route]) -> list[list[Share]]:
    """From the latest `SAMPLE` tasks. Prefetch `targets__agent`."""
    ids: dict[tuple[int | None, str], int] = {
        (tenant, name): pk for tenant, name, pk in Route.objects.values_list("tenant", "name", "pk")
    }
    placed: dict[int | None, Counter[str]] = defaultdict(Counter)
    for tenant, routing, agent in Task.objects.order_by("-pk").values_list("tenant", "routing", "agent_name")[:SAMPLE]:
        if routing and agent:
            placed[ids.get((tenant, routing.get("route"))) or ids.get((None, routing.get("route")))][agent] += 1
    return [_shares(route, placed[route.pk]) for route in routes]


def _shares(route: Route, placed: Counter[str]) -> list[Share]:
    targets = {target.agent.name: target for target in route.targets.all()}
    weighted = route.strategy == Route.Strategy.WEIGHTED_ROUND_ROBIN
    weights = {name: target.weight if weighted else 1 for name, target in targets.items() if not target.fallback}
    total = sum(weights.values()) if weighted or route.strategy == Route.Strategy.ROUND_ROBIN else 0
    return [
        Share(
            name,
            100 * weights.get(name, 0) / total if total else None,
            100 * placed[name] / placed.total() if placed else None,
            placed[name],
            name in targets and targets[name].fallback,
        )
        for name in dict.fromkeys([*targets, *placed])
    ]
