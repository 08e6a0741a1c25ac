import asyncio
import random
import threading
from datetime import timedelta

import pytest
from aiohttp import web
from django.utils import timezone

from notify import actions
from notify.adapters.base import Outcome
from notify.models import Delivery
from notify.queue import claiming, lanes, pacing, recording
from reach_core import db as database
from reach_core import runtime
from reach_core.errors import Conflict
from tests.notify.helpers import ended_task, ended_tasks, endpoint, happen, running_task, settled
from tests.support.waiting import eventually


@pytest.fixture
def gate():
    """A receiver that hangs until the gate is set."""
    opened = threading.Event()

    async def hang(request):
        while not opened.is_set():  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        return {}

    opened.hang = hang
    yield opened
    opened.set()


def test_thousand_stuck_deliveries_hold_up_nobody_else(tenant, outsider, upstream, worker, gate, settings):
    settings.REACH_DELIVERIES_IN_FLIGHT = 20
    endpoint(tenant, upstream.on("/hang", gate.hang), events=["task.succeeded"])
    endpoint(tenant, upstream.on("/fine", {}), "second", events=["task.failed"])
    endpoint(outsider, upstream.url + "/fine")
    ended_tasks(tenant, 1000)
    eventually(lambda: len(upstream.seen) == 8)
    ended_task(outsider)
    ended_task(tenant, "task.failed")
    eventually(lambda: Delivery.objects.filter(state="delivered").count() == 2)
    assert not Delivery.objects.filter(failures__gt=0).exists()
    assert len(upstream.seen) == 10
    Delivery.objects.filter(state="pending").delete()


def test_many_deliveries_are_in_flight_at_once(tenant, upstream, worker, gate):
    endpoint(tenant, upstream.on("/hook", gate.hang))
    ended_tasks(tenant, 200)
    eventually(lambda: len(upstream.seen) == 64)
    gate.set()
    assert {d.state for d in settled(200)} == {"delivered"}
    assert sorted(seen.json["data"]["result"] for seen in upstream.seen) == list(range(200))


def test_claim_of_a_dead_worker_runs_out_and_its_late_report_is_ignored(tenant, upstream):
    endpoint(tenant, upstream.url)
    ended_task(tenant)
    room = {lanes.heads()[0].lane: 5}
    [first] = claiming.claim(room)
    assert claiming.claim(room) == []
    Delivery.objects.update(due_at=timezone.now() - timedelta(seconds=1))
    [second] = claiming.claim(room)
    assert second.message == first.message
    reports = [(first, Outcome("late", permanent=True)), (second, Outcome())]
    database.committed(recording.record, [recording.Report(c.delivery, o, timezone.now(), 1) for c, o in reports])
    delivery = Delivery.objects.get()
    assert delivery.state == "delivered"
    assert ["worker stopped" in attempt.error for attempt in delivery.attempts.all()] == [True, False]


def test_progress_arrives_in_order_and_before_the_result(tenant, upstream, worker):
    endpoint(tenant, upstream.on("/hook", {}), events=["task.*"])
    task = running_task(tenant)
    for number in range(12):
        happen(task, "task.progress", {"message": str(number)})
    happen(task, "task.succeeded")
    first, *_ = settled(13)
    assert [seen.json["data"].get("message") for seen in upstream.seen] == [*map(str, range(12)), None]
    with pytest.raises(Conflict, match="out of order"):
        actions.replay(first)


def test_result_does_not_wait_for_progress_that_is_failing(tenant, upstream, worker, settings):
    settings.REACH_DELIVERY_RETRY_S = [3600]

    async def refuse_progress(request):
        return web.Response(status=500 if (await request.json())["type"] == "task.progress" else 200)

    endpoint(tenant, upstream.on("/hook", refuse_progress), events=["task.*"])
    task = running_task(tenant)
    happen(task, "task.progress", {"message": "one"})
    happen(task, "task.progress", {"message": "two"})
    eventually(lambda: Delivery.objects.filter(failures=1).exists())
    happen(task, "task.succeeded")
    assert [d.state for d in settled(3)] == ["skipped", "skipped", "delivered"]


def test_nothing_follows_the_result_however_the_receiver_fails(tenant, upstream, worker, settings):
    settings.REACH_DELIVERY_RETRY_S = [0.01] * 40
    chance = random.Random(5)

    async def erratic(request):
        await asyncio.sleep(chance.random() / 50)
        return web.Response(status=chance.choice([200, 200, 500]))

    endpoint(tenant, upstream.on("/hook", erratic), events=["task.*"])
    tasks = [running_task(tenant) for _ in range(8)]
    for type in ["task.progress"] * 4 + ["task.succeeded"]:
        for task in tasks:
            happen(task, type, {"message": "m"})
    deliveries = settled(40)
    for task in tasks:
        sent = [seen.json["data"] for seen in upstream.seen if seen.json["data"]["id"] == str(task.pk)]
        numbers = [data.get("seq") or data["last_seq"] for data in sent]
        assert numbers == sorted(numbers) and numbers[-1] == 5
    assert [d.state for d in deliveries if d.type == "task.succeeded"] == ["delivered"] * 8


def test_pacing_allows_so_many_in_each_window(db):
    waits = [runtime.run(pacing.take("lane", [(5, 600), (3, 60)])) for _ in range(4)]
    assert waits[:3] == [0, 0, 0] and 0 < waits[3] <= 66
    assert runtime.run(pacing.take("other", [(3, 60)])) == 0
