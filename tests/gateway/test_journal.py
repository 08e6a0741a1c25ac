import asyncio
import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.utils import timezone

from dispatch.models import Task
from dispatch.signals import handing_over
from gateway import approvals, jobs
from gateway.models import Call
from reach_core import runtime
from reach_core.errors import Conflict
from tests.gateway.calling import call, lease_for, running_task


@pytest.fixture
def counter():
    numbers = itertools.count(1)
    return lambda request: {"n": next(numbers)}


def results(client, count, arguments=None):
    replies = [call(client, arguments).json() for _ in range(count)]
    return [(reply["data"]["n"], reply["replayed"]) for reply in replies]


def test_later_attempt_gets_recorded_writes_in_order(api, caller, make_tool, counter, upstream):
    make_tool(counter, method="POST")
    task = running_task(caller)
    first = api(lease_for(task, caller))
    assert results(first, 2, {"a": 1, "b": 2}) == [(1, False), (2, False)]
    second = api(lease_for(task, caller, 2))
    assert call(first).json()["error"]["code"] == "lease_lost"
    assert results(second, 3, {"b": 2, "a": 1}) == [(1, True), (2, True), (3, False)]
    assert results(second, 1, {"a": 9}) == [(4, False)]
    handover = {}
    handing_over.send(None, handovers=[(task, handover)])
    assert [write["arguments"]["a"] for write in handover["writes"]] == [1, 1, 1, 9]


def test_operators_retry_does_not_repeat_a_write(api, caller, make_tool, counter):
    make_tool(counter, method="POST")
    task = running_task(caller)
    assert results(api(lease_for(task, caller)), 1) == [(1, False)]
    assert results(api(lease_for(running_task(caller, retry_of=task.pk), caller)), 1) == [(1, True)]


@pytest.mark.parametrize(("took_effect", "sent"), [(True, 1), (False, 2)])
def test_unknown_outcome_stays_until_it_is_settled(api, caller, make_tool, upstream, took_effect, sent):
    make_tool(lambda request: request.transport.close(), method="POST")
    task = running_task(caller)
    lost = call(api(lease_for(task, caller))).json()
    upstream.on("/t", {})
    second = api(lease_for(task, caller, 2))
    assert [lost["status"], call(second).json()["status"], call(second).json()["status"]] == ["outcome_unknown"] * 3
    approvals.settle(lost["id"], by="operator", took_effect=took_effect)
    assert call(api(lease_for(task, caller, 3))).json()["status"] == "ok"
    assert len(upstream.seen) == sent


def test_repeated_key_returns_the_first_result(api, caller, make_tool, upstream):
    async def slow(request):
        await asyncio.sleep(0.2)
        return {"done": True}

    make_tool(slow, method="POST")
    client = api(caller)
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: call(client, {"a": 1}, key="k").json(), range(8)))
    assert len({reply["id"] for reply in replies}) == len(upstream.seen) == 1
    assert sorted((reply["status"], reply["replayed"]) for reply in replies) == [("ok", False)] + [("ok", True)] * 7
    assert call(client, {"a": 2}, key="k").json()["error"]["code"] == "idempotency_conflict"


def test_call_replayed_to_another_task_can_be_read_by_it(api, caller, make_tool):
    make_tool({}, method="POST")
    first, second, third = (api(lease_for(running_task(caller), caller)) for _ in range(3))
    path = f"/api/v1/calls/{call(first, key='k').json()['id']}"
    assert call(second, key="k").json()["replayed"]
    assert (second.get(path).status_code, third.get(path).status_code) == (200, 404)


def test_background_call_runs_on_a_worker(api, caller, make_tool, counter, worker):
    make_tool(counter)
    client = api(caller)
    queued = call(client, background=True, select="n")
    assert (queued.status_code, queued.json()["status"]) == (202, "pending")
    assert client.get(f"/api/v1/calls/{queued.json()['id']}?wait=20").json()["data"] == 1


def test_approved_call_runs_once_with_those_arguments(api, caller, make_tool, counter, upstream, worker):
    make_tool(counter, method="POST", requires_approval=True)
    task = running_task(caller)
    asked = call(api(lease_for(task, caller)), {"amount": 5}).json()
    second = api(lease_for(task, caller, 2))
    again = call(second, {"amount": 5}).json()
    assert (asked["status"], again["id"], upstream.seen) == ("awaiting_approval", asked["id"], [])
    approvals.approve(asked["id"], by="operator")
    with pytest.raises(Conflict):
        approvals.approve(asked["id"], by="operator")
    assert second.get(f"/api/v1/calls/{asked['id']}?wait=20").json()["status"] == "ok"
    assert [seen.json for seen in upstream.seen] == [{"amount": 5}]


def one_pass():
    runtime.run(jobs.run_queued_calls.work())
    runtime.run(runtime.settle())


def test_rejected_expired_and_cancelled_calls_never_run(api, caller, make_tool, upstream):
    make_tool({}, method="POST", requires_approval=True)
    client = api(lease_for(running_task(caller), caller))
    rejected, expired, cancelled = (call(client).json()["id"] for _ in range(3))
    approvals.reject(rejected, by="operator", reason="Too much.")
    Call.objects.filter(pk=expired).update(due_at=timezone.now())
    with pytest.raises(Conflict, match="passed"):
        approvals.approve(expired, by="operator")
    approvals.approve(cancelled, by="operator")
    Task.objects.update(state="cancelled")
    one_pass()
    codes = [made.error["code"] for made in Call.objects.order_by("pk")]
    assert (codes, upstream.seen) == (["approval_rejected", "approval_expired", "task_cancelled"], [])


def test_write_lost_with_its_process_becomes_unknown_and_a_read_runs_again(tenant, make_tool, upstream):
    tool = make_tool({})
    lost = {"tenant": tenant, "tool": tool, "tool_name": "t", "arguments": {}, "running": True, "background": True}
    for write in (True, False):
        Call.objects.create(**lost, write=write, due_at=timezone.now())
    one_pass()
    assert [made.status for made in Call.objects.order_by("pk")] == ["outcome_unknown", "ok"]
    assert len(upstream.seen) == 1
