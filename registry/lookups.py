"""The cached reads of the registry."""

from django.db.models import F, Q

from registry.cache import cached
from registry.models import Agent, Credential, Key, Tenant, Tool, ToolLimit


def own_or_shared(tenant_id: int | None) -> Q:
    return Q(tenant_id=tenant_id) | Q(tenant=None)


_OWN_FIRST = F("tenant").asc(nulls_last=True)


@cached(Tenant)
def tenants() -> dict[int, Tenant]:
    return Tenant.objects.in_bulk()


@cached(Agent)
def agents() -> dict[int, Agent]:
    return Agent.objects.in_bulk()


@cached(Key)
def key(digest: str) -> Key | None:
    return Key.objects.filter(digest=digest).first()


@cached(Tool)
def tool_ids() -> dict[tuple[int | None, str], int]:
    """(tenant, name) -> id, for every tool. Schemas can be large, so whole tools load one by one."""
    return {(tenant, name): pk for tenant, name, pk in Tool.objects.values_list("tenant", "name", "pk")}


@cached(Tool)
def tool(pk: int) -> Tool | None:
    return Tool.objects.filter(pk=pk).first()


async def tool_named(tenant_id: int, name: str) -> Tool | None:
    """The tenant's own tool of that name, or else the shared one."""
    ids = await tool_ids()
    pk = ids.get((tenant_id, name)) or ids.get((None, name))
    return None if pk is None else await tool(pk)


@cached(ToolLimit)
def tool_limits() -> dict[tuple[int, int], ToolLimit]:
    return {(limit.tenant_id, limit.tool_id): limit for limit in ToolLimit.objects.all()}


@cached(Credential)
def credential(tenant_id: int | None, name: str) -> Credential | None:
    """The tenant's own, or else the one that the operator offers to tenants. No tenant means the operator."""
    found = Credential.objects.filter(own_or_shared(tenant_id), name=name).order_by(_OWN_FIRST).first()
    usable = found and (found.tenant_id == tenant_id or found.shared or found.connects_per_tenant)
    return found if usable else None
