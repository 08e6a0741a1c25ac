"""What happens because time has passed."""

from datetime import datetime, timedelta

from django.conf import settings
from django.db import connection
from django.db.models import Q, QuerySet
from django.utils import timezone

from dispatch import presence, pulse, sql, steps, topics
from dispatch.ledger import DISPATCHED, PENDING, RUNNING, Ledger, problem
from dispatch.models import Instance, Lane, Session, Task
from reach_core import db
from registry.models import Agent

_BATCH = 500
_FORGET_INSTANCES_AFTER = timedelta(hours=1)
_FORGET_SESSIONS_AFTER = timedelta(days=7)
_ANYTHING_DUE = """SELECT (SELECT MIN(due_at) FROM dispatch_task WHERE due_at IS NOT NULL) <= %s
    OR EXISTS (SELECT 1 FROM dispatch_instance WHERE online IN (TRUE) AND seen_at < %s)"""
_ORPHANED = """SELECT id FROM dispatch_task WHERE instance_id IS NOT NULL
    AND instance_id NOT IN (SELECT id FROM dispatch_instance)"""


def _due(now: datetime) -> QuerySet[Task]:
    return Task.objects.filter(due_at__lte=now)


def _heard_since(now: datetime) -> datetime:
    return now - timedelta(seconds=settings.REACH_HEARTBEAT_TIMEOUT_S)


def _silent(now: datetime) -> QuerySet[Instance]:
    silent = Instance.objects.filter(online__in=[True], seen_at__lt=_heard_since(now))
    # An address that has failed no probe is silent only because no worker was there to probe it.
    return silent.exclude(Q(name=Instance.ADDRESS, draining=False) & ~Q(agent__transport=Agent.Transport.PULL))


def expire() -> bool:
    """One pass. Returns whether there is more to do at once."""
    now = timezone.now()
    moments = [connection.ops.adapt_datetimefield_value(moment) for moment in (now, _heard_since(now))]
    return bool(sql.fetch(_ANYTHING_DUE, moments)[0][0]) and steps.run_now(_expire, [None])[0]


def _expire(ledger: Ledger, _: list[None]) -> list[bool]:
    reachable = pulse.reachable_throughout(ledger.now)
    if reachable:
        _lose(ledger, list(_silent(ledger.now).values_list("pk", flat=True)))
    due = list(_due(ledger.now).order_by("due_at").values_list("pk", flat=True)[:_BATCH])
    tasks = ledger.load(due)
    for task in (tasks[pk] for pk in due if pk in tasks):
        if task.due_at and task.due_at <= ledger.now and not ledger.end_if_overdue(task):
            _ring(ledger, task, reachable)
    return [len(due) == _BATCH]


def _lose(ledger: Ledger, instance_ids: list[int]) -> None:
    instances = [instance for pk in instance_ids if (instance := ledger.roster.get(pk))]
    for instance in instances:
        instance.online = False
        ledger.roster.changed(instance)
    _take_back(ledger, ledger.held_by(instances), f"sent no heartbeat for {settings.REACH_HEARTBEAT_TIMEOUT_S:g} s")


def _take_back(ledger: Ledger, tasks: list[Task], because: str) -> None:
    for task in tasks:
        if task.state == DISPATCHED:
            presence.recall(ledger, task)
        elif task.state == RUNNING:
            message = f"The instance `{task.instance_name}` of `{task.agent_name}` {because}."
            ledger.retry(task, problem("agent_lost", message), stopped=True)


def _ring(ledger: Ledger, task: Task, reachable: bool) -> None:
    """Act on the timer of the task's present state."""
    if task.state == PENDING:
        ledger.queue(task)
    elif task.state == DISPATCHED:
        if instance := ledger.roster.get(task.instance_id or 0):
            instance.listening_until = ledger.now
            ledger.roster.changed(instance)
            ledger.topics.add(topics.work(instance.agent_id, instance.name))  # A claim that was only slow says so.
        presence.recall(ledger, task)
    elif not reachable:
        ledger.set_timer(task, presence.heartbeat_interval())
    elif not (task.streaming or task.accepted):
        _take_back(ledger, [task], "was cut off from the worker that called it")
    elif task.open_subtasks:
        ledger.acknowledge(task, None)
    elif not task.streaming:
        _take_back(
            ledger, [task], f"accepted the task and then reported nothing for {settings.REACH_ACCEPTED_SILENCE_S:g} s"
        )
    else:
        silent = f"The agent's output stopped for {settings.REACH_STREAM_SILENCE_S:g} s."
        ledger.retry(task, problem("stream_silent", silent), stopped=True)


def tidy() -> None:
    """Forget what is no longer in use, and requeue the tasks of agents that were deleted."""
    steps.run_now(_requeue_orphans, [None])
    db.committed(_forget)


def _requeue_orphans(ledger: Ledger, _: list[None]) -> list[None]:
    if orphans := [str(pk) for (pk,) in sql.fetch(_ORPHANED)]:
        _take_back(ledger, ledger.select(*sql.one_of("id", orphans)), "was deleted")
    return [None]


def _forget() -> None:
    sql.lock_dispatch()
    now = timezone.now()
    Lane.objects.filter(pending__lte=0).delete()
    gone = Instance.objects.filter(online__in=[False], seen_at__lt=now - _FORGET_INSTANCES_AFTER)
    Instance.objects.filter(pk__in=list(gone.values_list("pk", flat=True)[:_BATCH])).delete()
    unused = Session.objects.filter(used_at__lt=now - _FORGET_SESSIONS_AFTER)
    Session.objects.filter(pk__in=unused.values("pk")[: _BATCH * 10]).delete()
