import itertools
from datetime import timedelta

import pytest
import time_machine
from django.contrib.sessions.models import Session
from django.utils import timezone

from dispatch import actions, reporting
from dispatch.models import Attempt, Event, Task
from gateway import approvals
from gateway.models import Call, ToolMinute, ToolTotal
from notify import actions as notify
from notify import inboxes
from notify.models import Delivery
from reach_core import redis, runtime
from reach_site.operations import retention
from registry.models import Change
from tests.support.browser import signed_in


def prune(days=31):
    """Three walks, as if hours apart: a task goes in the walk after its sub-tasks. Returns the number of passes."""
    passes = 0
    with time_machine.travel(timedelta(days=days)):
        for _ in range(3):
            for key in redis.sync_client().keys("reach:pruned:*"):
                redis.sync_client().delete(key)
            while retention.prune_some():
                passes += 1
    return passes


def ended(world, report=None, **fields):
    held = world.start(**fields)
    world.report(held, report or reporting.Complete())
    return held.id


def ids(model):
    return set(model.objects.values_list("pk", flat=True))


def test_old_history_goes_and_recent_history_stays(world, operator, settings):
    notify.create_endpoint(world.tenant, name="hook", url=world.upstream.url)
    signed_in(operator)
    held = world.start()
    world.call(world.tool(method="POST"), held=held)
    world.report(held, reporting.Complete())
    Delivery.objects.update(state="delivered", finished_at=timezone.now(), due_at=None)
    Change.objects.create(actor="operator")
    history = (Task, Event, Attempt, Call, Delivery, ToolMinute)
    prune(29)
    assert all(model.objects.exists() for model in history) and not Session.objects.exists()
    settings.REACH_RETENTION_DAYS = 0
    prune(5000)
    assert all(model.objects.exists() for model in history)
    settings.REACH_RETENTION_DAYS = 30
    prune()
    assert not any(model.objects.exists() for model in history)
    assert Change.objects.exists() and ToolTotal.objects.exists()
    settings.REACH_AUDIT_RETENTION_DAYS = 30
    prune()
    assert not Change.objects.exists()


def test_unfinished_tasks_stay_with_their_families(world):
    live, done = world.start(), world.start()
    child_of_live, live_child = ended(world, under=live), world.start(under=done)
    world.report(done, reporting.Complete())
    waiting = world.submit(skills=["queued"])
    ended(world)
    prune()
    assert ids(Task) == {live.id, child_of_live, done.id, live_child.id, waiting.pk}
    for held in (live, live_child):
        world.report(held, reporting.Complete())
    prune()
    assert ids(Task) == {waiting.pk}


@pytest.mark.parametrize("state", ["pending", "sending", "failed"])
def test_an_undelivered_result_stays_with_its_task(world, settings, state):
    notify.create_endpoint(world.tenant, name="hook", url=world.upstream.url)
    ended(world)
    Delivery.objects.update(state=state, finished_at=timezone.now() if state == "failed" else None)
    prune(1000)
    assert Task.objects.count() == Delivery.objects.count() == 1
    settings.REACH_UNDELIVERED_RETENTION_DAYS = 90
    prune(1000)
    assert Task.objects.count() == Delivery.objects.count() == (state != "failed")


def test_an_unread_result_stays(world):
    _, unread = ended(world, user_id="u1"), ended(world, user_id="u1")
    inboxes.acknowledge([(inboxes.User(world.tenant.pk, "u1"), 1)])
    prune()
    assert ids(Task) == {unread}


def test_open_and_unsettled_calls_stay(world):
    held = world.start()
    unknown = world.call(world.tool("write", method="POST"), held=held)
    world.report(held, reporting.Complete())
    Call.objects.update(status="outcome_unknown")
    waiting = world.call(world.tool("refund", method="POST", requires_approval=True))
    prune()
    assert ids(Call) == {unknown.pk, waiting.pk} and ids(Task) == {held.id}
    approvals.settle(unknown.pk, by="operator", took_effect=True)
    prune()
    assert ids(Call) == {waiting.pk} and not ids(Task)


def test_a_retry_keeps_the_journal_of_a_task_that_is_gone(world):
    tool, first = world.tool(method="POST"), world.start()
    world.call(tool, held=first)
    world.report(first, reporting.Fail(error="no"))
    retry = runtime.run(actions.retry_one(first.id, world.tenant.pk))
    prune()
    assert ids(Task) == {retry.pk}
    assert world.call(tool, held=world.claim()[0]).task_id == first.id
    assert len(world.upstream.seen) == 1


def test_batches_are_small_and_pass_the_rows_that_stay(world, monkeypatch):
    monkeypatch.setattr(retention, "BATCH", 2)
    monkeypatch.setattr(retention, "EVENT_BATCH", 10)
    world.submit(5, skills=["queued"])
    held = world.start()
    world.report(held, *[reporting.Output(text="a")] * 40, reporting.Complete())
    counts = [Event.objects.count()]
    with time_machine.travel(timedelta(days=31)):
        while retention.prune_some():
            counts.append(Event.objects.count())
    assert Task.objects.count() == Event.objects.count() == 5
    assert max(before - after for before, after in itertools.pairwise(counts)) == 10
