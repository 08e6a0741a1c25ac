"""Whose turn it is: among workers, and among the messages of one task to one destination."""

from datetime import datetime, timedelta

from django.db import connection
from django.db.models import F

from notify import event_types
from notify.models import Delivery

_LOCK = 0x64656C6976657279
# How long a result waits for the progress ahead of it to be sent.
_PATIENCE = timedelta(seconds=30)
OVERTAKEN = "The task ended before this could be delivered."


def take_turn() -> None:
    """Changes to the queue are short batches that run one at a time, as all writes to SQLite do anyway."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_LOCK])


def advance(sequence: str, now: datetime) -> Delivery | None:
    """The first unfinished delivery of a sequence, after dropping progress that would hold up the result."""
    unfinished = Delivery.objects.filter(sequence=sequence, finished_at=None)
    in_order = unfinished.order_by("seq").only("type", "state", "failures", "due_at")
    head: Delivery | None = None
    if first := in_order.annotate(ended_at=F("task__finished_at")).first():
        head = first
        in_flight = first.state == Delivery.State.SENDING and first.due_at is not None and first.due_at > now
        stale = first.ended_at and (first.failures or now - first.ended_at > _PATIENCE)
        if stale and not in_flight and first.type in event_types.INTERMEDIATE:
            unfinished.filter(type__in=event_types.INTERMEDIATE).update(
                state=Delivery.State.SKIPPED, last_error=OVERTAKEN, finished_at=now, due_at=None
            )
            head = in_order.first()
    if head is not None and head.due_at is None:
        Delivery.objects.filter(pk=head.pk).update(due_at=now)
    return head
