from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.utils import timezone
from redis import Redis

from dispatch.models import Instance, Task
from gateway import breaker
from gateway.models import Call, ToolMinute
from notify.alerts.watching import reconcile
from notify.models import Alert, Delivery, Endpoint
from reach_core import db as database
from reach_core import redis, rows
from registry.models import Agent, Tool
from tests.notify.helpers import endpoint, settled
from tests.notify.platforms import ROBOT_SECRET


@pytest.fixture
def told(db, upstream):
    """Looks three times at once, as three workers would, and gives what the operator was newly told."""
    operator, known = endpoint(None, upstream.on("/alerts", {}), "operator"), []

    def look(minutes_later=0):
        now = timezone.now() + timedelta(minutes=minutes_later)
        with ThreadPoolExecutor(3) as threads:
            list(threads.map(lambda _: database.released(reconcile, now), range(3)))
        new = list(operator.deliveries.order_by("pk")[len(known) :])
        known.extend(new)
        return [f"{delivery.type} {delivery.data['kind']}" for delivery in new]

    return look


def end_tasks(tenant, minutes_ago, failed, succeeded=0):
    moment = timezone.now() - timedelta(minutes=minutes_ago)
    states = ["failed"] * failed + ["succeeded"] * succeeded
    rows.insert([Task(tenant=tenant, state=state, finished_at=moment) for state in states])


def test_more_than_a_hundred_failed_tasks_in_a_minute(told, tenant):
    end_tasks(tenant, 0, failed=100)
    assert told() == []
    end_tasks(tenant, 0, failed=1)
    assert told() == ["alert.fired failures"]
    Task.objects.filter(pk__in=list(Task.objects.values_list("pk", flat=True)[:5])).delete()
    assert told() == []
    assert told(minutes_later=2) == ["alert.resolved failures"]
    assert told(minutes_later=3) == []


def test_more_than_a_hundred_failed_calls_in_a_minute(told, tenant):
    rows.insert([Call(tenant=tenant, status=status) for status in ["timeout"] * 101 + ["ok"] * 50])
    assert told() == ["alert.fired failures"]
    assert Alert.objects.get().summary == "101 tool calls failed within a minute."


def test_error_rate_three_times_the_half_hour_before_holds_through_a_long_outage(told, tenant):
    end_tasks(tenant, 20, failed=10, succeeded=90)
    end_tasks(tenant, 2, failed=29, succeeded=71)
    assert told() == []
    end_tasks(tenant, 2, failed=2)
    assert told() == ["alert.fired error_rate"]
    for minutes in (10, 20, 40):
        end_tasks(tenant, 2 - minutes, failed=50, succeeded=50)
        assert told(minutes) == []
    end_tasks(tenant, -48, failed=11, succeeded=89)
    assert told(50) == ["alert.resolved error_rate"]


def test_error_rate_of_calls_ignores_a_handful(told):
    now = timezone.now()
    ToolMinute.objects.create(id="before", minute=now - timedelta(minutes=10), calls=1000, errors=0)
    ToolMinute.objects.create(id="now", minute=now - timedelta(minutes=1), calls=20, errors=3)
    assert told() == []
    ToolMinute.objects.filter(id="now").update(errors=15)
    assert told() == ["alert.fired error_rate"]


def test_breaker_that_real_calls_open(told, api, tenant, upstream, monkeypatch, tmp_path):
    tool = Tool.objects.create(name="flaky", method="POST", endpoint=upstream.on("/flaky", {}, 500))
    client = api(Agent.objects.create(name="a", tenant=tenant, tools=["flaky"]))
    statuses = (
        client.post("/api/v1/tools/flaky/call", json={"arguments": {"n": n}}).json()["status"] for n in range(60)
    )
    assert "circuit_open" in statuses
    assert told() == ["alert.fired breaker_open"]
    with monkeypatch.context() as outage:
        outage.setattr(redis, "sync_client", lambda: Redis.from_url(f"unix://{tmp_path}/none"))
        assert told() == []
    breaker.reset(tool.pk)
    assert told() == ["alert.resolved breaker_open"]


def test_agent_going_offline_is_told_to_its_own_tenant_only(told, tenant, outsider, upstream):
    own = endpoint(tenant, upstream.url, "own", events=["alert.*"])
    endpoint(tenant, upstream.url, "results-only")
    endpoint(outsider, upstream.url, events=["alert.*"])
    Agent.objects.create(name="never-started")
    agent = Agent.objects.create(name="a", tenant=tenant)
    Instance.objects.create(agent=agent, name="one", online=False)
    Instance.objects.create(agent=agent, name="two")
    assert told(1) == []
    Instance.objects.update(online=False)
    assert told() == []
    assert told(1) == ["alert.fired agent_offline"]
    Instance.objects.all().delete()
    assert told(2) == []
    Instance.objects.create(agent=agent, name="three")
    assert told(3) == ["alert.resolved agent_offline"]
    assert own.deliveries.count() == 2 and Delivery.objects.count() == 4


def test_look_that_is_out_of_date_does_not_fire_again(told, tenant):
    end_tasks(tenant, 0, failed=101)
    assert told() + told(2) == ["alert.fired failures", "alert.resolved failures"]
    assert told() == []


def test_endpoint_that_was_disabled_for_failing(told, tenant, upstream):
    hook = endpoint(tenant, upstream.url, enabled=False)
    assert told() == []
    Endpoint.objects.filter(pk=hook.pk).update(disabled_reason="It is gone.")
    assert told() == ["alert.fired endpoint_disabled"]


def test_call_awaiting_approval_reaches_a_chat_with_a_link(platform, tenant, request):
    endpoint(None, platform.url + platform.hook, type=platform.type, secret=ROBOT_SECRET)
    call = Call.objects.create(tenant=tenant, tool_name="refund.create", status="awaiting_approval")
    request.getfixturevalue("worker")
    settled()
    [text] = platform.texts()
    assert "A call to refund.create awaits approval." in text and f"/admin/gateway/call/{call.pk}/change/" in text
