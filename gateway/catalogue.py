"""The tools that a caller may use."""

import functools
from dataclasses import dataclass

from registry import lookups
from registry.cache import cached
from registry.models import Agent, Tool


@dataclass(eq=False)
class Shelf:
    """One tenant's tools or the shared ones, by name. A change to any tool replaces every shelf."""

    tools: dict[str, Tool]

    @functools.cached_property
    def enabled(self) -> list[Tool]:
        return [tool for _, tool in sorted(self.tools.items()) if tool.enabled]


@dataclass(eq=False)
class Catalogue:
    shelves: tuple[Shelf, Shelf]
    tools: list[Tool]  # In order of name.

    @functools.cached_property
    def by_pk(self) -> dict[int, Tool]:
        return {tool.pk: tool for tool in self.tools}


@cached(Tool)
def _shelf(tenant_id: int | None) -> Shelf:
    return Shelf({tool.name: tool for tool in Tool.objects.filter(tenant=tenant_id)})


@cached(Tool, Agent)
def _catalogue(tenant_id: int | None, agent_id: int | None) -> Catalogue:
    own, shared = Shelf({}) if tenant_id is None else _shelf.sync(tenant_id), _shelf.sync(None)
    # A disabled tool still hides its shared namesake, as it does in a call.
    tools = own.enabled + [tool for tool in shared.enabled if tool.name not in own.tools]
    if agent_id is not None:
        agent = lookups.agents.sync().get(agent_id)
        tools = [tool for tool in tools if agent and agent.may_call(tool.name)]
    return Catalogue((own, shared), sorted(tools, key=lambda tool: tool.name))


@cached(Tool)
def _tenants_with_tools() -> set[int | None]:
    return set(Tool.objects.order_by().values_list("tenant", flat=True).distinct())


async def catalogue(tenant_id: int, agent: Agent | None) -> Catalogue:
    """The same object until a tool or an agent changes, so what is derived from it can be cached by identity."""
    has_own = tenant_id in await _tenants_with_tools()
    return await _catalogue(tenant_id if has_own else None, agent.pk if agent else None)


async def tools(tenant_id: int, agent: Agent | None) -> list[Tool]:
    """Enabled, own or shared, and on the agent's allow-list. Read-only."""
    return (await catalogue(tenant_id, agent)).tools
