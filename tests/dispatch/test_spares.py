"""Lost claims of instances that never send `running`."""

from datetime import timedelta

import pytest
from django.utils import timezone

from dispatch.leases import LeaseLost
from dispatch.models import Task
from dispatch.reporting import Complete, Fail, Progress, Undelivered
from tests.dispatch.conftest import event_types, fresh


@pytest.fixture
def doubted(engine, agent):
    """A task, its first lease and its spare."""
    task = engine.submit()
    (first,) = engine.claim(agent)
    engine.wait(140, alive=["one"])
    assert engine.claim(agent) == []
    engine.wait(11, alive=["one"])
    assert engine.claim(agent, "two") == []
    (spare,) = engine.claim(agent)
    engine.wait(1000, alive=["one"])
    assert engine.claim(agent) == []
    return task, first, spare


def test_a_lost_claim_comes_again_and_costs_no_attempt(engine, doubted):
    task, first, spare = doubted
    assert engine.submit(under=spare).parent_id == task.id
    assert isinstance(engine.report(first, Complete()), LeaseLost)
    assert engine.report(spare, Complete()).state == "succeeded"
    assert (fresh(task).attempt, fresh(task).max_attempts) == (spare.attempt, spare.max_attempts) == (2, 4)


def test_an_instance_at_work_in_silence_keeps_its_lease(engine, agent, doubted):
    task, first, spare = doubted
    engine.report(first, Progress(message="at work"))
    assert event_types(task) == ["created", "dispatched", "started", "progress"]
    assert isinstance(engine.report(spare, Complete()), LeaseLost)
    engine.report(first, Fail(retry=True))
    engine.wait(2, alive=["one"])
    (later,) = engine.claim(agent)
    assert isinstance(engine.report(spare, Complete()), LeaseLost)
    assert later.max_attempts - later.attempt == 1


def test_a_spare_that_was_not_sent_takes_nothing_away(engine, agent, doubted):
    task, _, spare = doubted
    engine.report(spare, Undelivered("closed"))
    assert event_types(task)[-1] == "started"
    assert [again.lease for again in engine.claim(agent)] == [spare.lease]


@pytest.mark.parametrize("sign", ["reported", "same connection", "asks for fewer", "lists it", "only once"])
def test_no_spare_where_the_instance_may_well_hold_the_task(engine, agent, sign):
    engine.submit(max_attempts=1 if sign == "only once" else 3)
    (held,) = engine.claim(agent, most=5, connection="first")
    engine.wait(20)
    if sign == "reported":
        engine.report(held, Progress(message="begun"))
    if sign == "lists it":
        engine.heartbeat(agent, running=[{"id": str(held.id), "attempt": 1}])
    engine.claim(agent, most=1, connection="first" if sign == "same connection" else "second")
    engine.wait(1000, alive=["one"])
    assert engine.claim(agent, most=4 if sign == "asks for fewer" else 5, connection="third") == []


@pytest.mark.parametrize("winner", [0, 1])
def test_any_request_with_a_lease_decides_between_the_two(api, tenant, agent, winner):
    task_id = api(tenant).post("/api/v1/tasks", json={}).json()["id"]
    leases = []
    for _ in range(2):
        reply = api(agent).post("/api/v1/agent/claim", json={"instance": "one"}, headers={"Via": "1.1 proxy"})
        leases.append(reply.json()["tasks"][0]["lease"])
        Task.objects.update(started_at=timezone.now() - timedelta(minutes=3))
    assert api(leases[winner]).get("/api/v1/tools").status_code == 200
    assert api(leases[1 - winner]).get("/api/v1/tools").status_code == 409
    assert api(leases[winner]).post(f"/api/v1/tasks/{task_id}/complete", json={}).json()["state"] == "succeeded"
