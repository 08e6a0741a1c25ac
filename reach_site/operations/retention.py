"""Remove old history, a small batch at a time. Work that is unfinished, undelivered or unsettled stays."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from django.conf import settings
from django.contrib.sessions.models import Session
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone

from dispatch import sql
from dispatch.models import Event, Task
from gateway.models import Call, RefusedValue, ToolMinute
from notify import event_types
from notify.models import Alert, ChatMessage, Delivery, InboxMessage
from reach_core import db, redis
from reach_core.ids import first_id_at
from registry.models import Change

BATCH = 250
EVENT_BATCH = 5000
_REST_S = 3600  # Between two walks through a table.
_WALKED = b"-"

Rows = QuerySet[Any]

# A replay copies its original's status, and only the original is ever settled.
_UNSETTLED = Q(status__in=Call.OPEN) | Q(status=Call.Status.OUTCOME_UNKNOWN, replay_of=None)


def _cutoff(days: int) -> datetime:
    return timezone.now() - timedelta(days=days) if days else datetime.fromtimestamp(0, UTC)


def _history() -> datetime:
    return _cutoff(settings.REACH_RETENTION_DAYS)


def _undelivered() -> datetime:
    return _cutoff(settings.REACH_UNDELIVERED_RETENTION_DAYS)


def _remove_all(rows: Rows) -> bool:
    rows.only("pk").delete()
    return True


def _remove_deliveries(rows: Rows) -> bool:
    # Overtaken progress, or a message for a deleted endpoint: nobody can want either again.
    void = Q(state=Delivery.State.SKIPPED) & (Q(endpoint=None) | Q(type__in=event_types.INTERMEDIATE))
    over = Q(state=Delivery.State.DELIVERED) | void | Q(finished_at__lt=_undelivered())
    # With the lock, a replay either comes first and saves the row, or finds it gone.
    doomed = rows.filter(over, finished_at__lt=_history()).select_for_update().values_list("pk", flat=True)
    return _remove_all(Delivery.objects.filter(pk__in=list(doomed)))


def _remove_tasks(rows: Rows) -> bool:
    sql.lock_dispatch()  # A retry finds the task, and with it the journal, or neither.
    task = OuterRef("pk")
    unread = InboxMessage.objects.filter(task=task, seq__gt=F("inbox__read_seq"))
    needed = (
        Exists(Task.objects.filter(parent=task))
        | Exists(Task.objects.filter(pk=OuterRef("parent"), finished_at=None))
        | Exists(Delivery.objects.filter(task=task))
        | Exists(Call.objects.filter(_UNSETTLED, task=task))
        | (Exists(unread) & Q(finished_at__gte=_undelivered()))
    )
    doomed = list(rows.filter(~needed, finished_at__lt=_history()).values_list("pk", flat=True))
    events = Event.objects.filter(task__in=doomed)
    # One task can have half a million events.
    if last := events.order_by("task_id", "seq").values_list("task_id", "seq")[EVENT_BATCH : EVENT_BATCH + 1].first():
        events.filter(Q(task__lt=last[0]) | Q(task=last[0], seq__lt=last[1])).delete()
        return False
    return _remove_all(Task.objects.filter(pk__in=doomed))


def _remove_calls(rows: Rows) -> bool:
    """A task's calls stay as long as it or a retry of it does, since a failed task can be retried at any time."""
    ended = rows.exclude(_UNSETTLED).exclude(decided_at__gte=_history())
    calls = list(ended.values_list("pk", "journal_id", "trace_id"))
    journals = {journal for _, journal, _ in calls if journal}
    kept: set[Any] = set(Task.objects.filter(pk__in=journals).values_list("pk", flat=True))
    # `retry_of` has no index, but a retry keeps its first task's trace.
    traces = {trace for _, journal, trace in calls if journal and journal not in kept}
    kept.update(Task.objects.filter(trace_id__in=traces, retry_of__in=journals).values_list("retry_of", flat=True))
    return _remove_all(Call.objects.filter(pk__in=[pk for pk, journal, _ in calls if journal not in kept]))


@dataclass(frozen=True)
class _Rule:
    old: Rows
    # Deletes those of a batch that may go. False if it wants the same batch again.
    remove: Callable[[Rows], bool] = _remove_all


def _rules() -> list[_Rule]:
    """In this order, since deliveries hold their task and a task holds its calls."""
    cutoff = _history()
    made_before = Q(pk__lt=first_id_at(cutoff))
    return [
        _Rule(Delivery.objects.filter(made_before), _remove_deliveries),
        _Rule(Task.objects.filter(made_before), _remove_tasks),
        _Rule(Call.objects.filter(made_before), _remove_calls),
        _Rule(ChatMessage.objects.filter(made_before, due_at=None)),
        _Rule(ToolMinute.objects.filter(pk__lt=str(int(cutoff.timestamp()) // 60), minute__lt=cutoff)),
        _Rule(RefusedValue.objects.filter(last_seen_at__lt=cutoff)),
        _Rule(Alert.objects.filter(resolved_at__lt=cutoff)),
        _Rule(Change.objects.filter(created_at__lt=_cutoff(settings.REACH_AUDIT_RETENTION_DAYS))),
        _Rule(Session.objects.filter(expire_date__lt=timezone.now())),
    ]


def prune_some() -> bool:
    """Prune up to the first full batch, and tell whether there is more.

    Each walk's position is kept in Redis, so rows that must stay are passed once, whichever worker goes on.
    """
    client, rules = redis.sync_client(), _rules()
    keys = [f"reach:pruned:{rule.old.model._meta.label_lower}" for rule in rules]
    positions: Any = client.mget(keys)
    for rule, key, position in zip(rules, keys, positions, strict=True):
        if position == _WALKED:
            continue
        ahead = rule.old.filter(pk__gt=position.decode()) if position else rule.old
        batch = list(ahead.order_by("pk").values_list("pk", flat=True)[:BATCH])
        if batch and not db.committed(rule.remove, rule.old.filter(pk__in=batch)):
            return True
        full = len(batch) == BATCH
        client.set(key, str(batch[-1]) if full else _WALKED, ex=_REST_S)
        if full:
            return True
    return False
