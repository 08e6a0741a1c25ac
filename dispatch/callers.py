"""Who is making a request. Every door authenticates here."""

from dataclasses import dataclass

from dispatch import leases, spares, steps
from dispatch.models import Task
from reach_core import db, request_rate
from reach_core.errors import Forbidden, Unauthenticated
from reach_core.hot.description import takes
from registry import cache, keys, lookups
from registry.models import Agent, Tenant

TENANT, AGENT, LEASE = "tenant", "agent", "lease"


@dataclass(slots=True)
class Caller:
    kind: str
    owner: Tenant | None  # None only for the key of a shared agent.
    agent: Agent | None = None
    lease: leases.Lease | None = None
    task: Task | None = None  # The lease's task, without input and result, unless the route fences itself.

    @property
    def tenant(self) -> Tenant:
        if self.owner is None:
            raise Forbidden("A shared agent acts for a tenant only inside a task. Send the task's lease.")
        return self.owner


async def authenticate(authorization: str, kinds: tuple[str, ...], fences: bool = False) -> Caller:
    scheme, _, token = authorization.partition(" ")
    if scheme.lower() != "bearer" or not (token := token.strip()):
        raise Unauthenticated("Send the header `Authorization: Bearer TOKEN`.")
    if token.startswith(leases.PREFIX):
        lease = leases.read(token)
        caller = Caller(LEASE, await _tenant(lease.tenant_id), await _agent(lease.agent_id), lease)
    else:
        key = await keys.find(token)
        agent = await _agent(key.agent_id) if key.agent_id else None
        tenant_id = agent.tenant_id if agent else key.tenant_id
        tenant = await _tenant(tenant_id) if tenant_id else None
        caller = Caller(AGENT if agent else TENANT, tenant, agent)
    # More keys buy a caller nothing, and a tenant's flood cannot shut out its agents.
    request_rate.count((caller.kind, caller.owner and caller.owner.pk, caller.agent and caller.agent.pk))
    if caller.kind not in kinds:
        raise Forbidden(f"This route takes {takes(kinds)}, not {takes((caller.kind,))}.", code="wrong_token")
    if caller.lease and not fences:
        caller.task = await leases.live_task(caller.lease)
        if caller.task.unconfirmed:
            await steps.run(spares.use, caller.lease)
            caller.task = await leases.live_task(caller.lease)
    return caller


async def _tenant(pk: int) -> Tenant:
    if pk not in (tenants := await lookups.tenants()):
        await db.run(cache.refresh)  # A key can be newer than the cache.
        tenants = await lookups.tenants()
    if pk not in tenants or not tenants[pk].enabled:
        raise Forbidden("This tenant is disabled.", code="tenant_disabled")
    return tenants[pk]


async def _agent(pk: int) -> Agent:
    if pk not in (agents := await lookups.agents()):
        await db.run(cache.refresh)
        agents = await lookups.agents()
    if pk not in agents or agents[pk].state == Agent.State.DISABLED:
        raise Forbidden("This agent is disabled.", code="agent_disabled")
    return agents[pk]
