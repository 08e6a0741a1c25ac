"""Set-up shared by the tests of the pipeline and its doors."""

import pytest

from dispatch.leases import Lease
from dispatch.models import Task
from gateway import sending
from registry.models import Agent, Tool


@pytest.fixture
def caller(tenant):
    return Agent.objects.create(name="caller", tenant=tenant, tools=["*"])


@pytest.fixture
def make_tool(db, upstream, monkeypatch):
    """`make_tool(reply, **fields)`: a shared tool named `t` whose upstream answers as `Upstream.on` does."""
    monkeypatch.setattr(sending, "FIRST_PAUSE", 0.001)

    def make(reply, name="t", status=200, reply_headers=None, **fields):
        return Tool.objects.create(name=name, endpoint=upstream.on(f"/{name}", reply, status, reply_headers), **fields)

    return make


def call(client, arguments=None, name="t", key=None, **options):
    headers = {"Idempotency-Key": key} if key else None
    return client.post(f"/api/v1/tools/{name}/call", json={"arguments": arguments or {}, **options}, headers=headers)


def running_task(agent, **fields):
    return Task.objects.create(tenant=agent.tenant, state="running", attempt=1, trace_id="a" * 32, **fields)


def lease_for(task, agent, attempt=1):
    """Make this attempt the task's current one."""
    Task.objects.filter(pk=task.pk).update(attempt=attempt)
    return Lease(task.pk, attempt, task.tenant_id, agent.pk).token()
