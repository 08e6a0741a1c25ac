"""Whether a caller may use a tool."""

from gateway.outcomes import CallFailed, Status
from reach_core import db
from reach_core.shapes import did_you_mean
from registry import cache, lookups
from registry.models import Agent, Tenant, Tool

_SUGGEST_AMONG = 1000


async def permitted(tenant: Tenant, agent: Agent | None, name: str) -> Tool:
    """Another tenant's tool, a forbidden one and a missing one are all refused in the same words."""
    if agent is None or agent.may_call(name):
        tool = await lookups.tool_named(tenant.pk, name)
        if tool is None:
            await db.run(cache.refresh)
            tool = await lookups.tool_named(tenant.pk, name)
        if tool and tool.enabled:
            return tool
        if tool:
            raise CallFailed(Status.DENIED, f"The tool `{name}` is disabled.", code="tool_disabled")
    own = [known for owner, known in await lookups.tool_ids() if owner in (tenant.pk, None)]
    allowed = [known for known in own if agent is None or agent.may_call(known)][:_SUGGEST_AMONG]
    raise CallFailed(
        Status.DENIED, f"There is no tool `{name[:200]}` that this agent may call.{did_you_mean(name, allowed)}"
    )
