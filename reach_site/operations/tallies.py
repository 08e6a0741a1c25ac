"""Totals of ended tasks and delivery attempts, which outlive the rows and cost their writers nothing.

A tally holds the totals up to a moment. A job moves that moment on, and a reader adds the rows since.
"""

from collections import Counter
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Case, Count, F, FloatField, Func, Q, Sum, When
from django.db.models.lookups import LessThanOrEqual
from django.utils import timezone

from dispatch.models import Task
from gateway.models import Tally
from notify.models import DeliveryAttempt
from reach_core.ids import first_id_at

TASK_SECONDS = (0.05, 0.25, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600)
_SETTLED_AFTER = timedelta(seconds=30)  # Covers a slow commit, and clocks that differ between machines.

Totals = Counter[tuple[Any, ...]]
Source = Callable[[datetime, datetime], Totals]


class _Lifetime(Func):
    """A task's seconds from submission to end. Django's own subtraction calls into Python for each row on SQLite."""

    template = "EXTRACT(EPOCH FROM finished_at - created_at)"
    output_field = FloatField()

    def as_sqlite(self, compiler: Any, connection: Any, **extra: Any) -> Any:
        return self.as_sql(compiler, connection, template="((julianday(finished_at) - julianday(created_at)) * 86400)")


def tasks(since: datetime, until: datetime) -> Totals:
    """("ended", tenant, state), ("within", seconds or None) and ("ms",)."""
    bucket = Case(*(When(LessThanOrEqual(_Lifetime(), bound), then=float(bound)) for bound in TASK_SECONDS))
    ended = Task.objects.filter(finished_at__gte=since, finished_at__lt=until)
    # Grouping by the bare column would make SQLite walk the tenants' index of every task.
    groups = ended.annotate(owner=F("tenant") + 0, within=bucket).values_list("owner", "state", "within")
    totals: Totals = Counter()
    for tenant, state, within, count, seconds in groups.annotate(n=Count("*"), seconds=Sum(_Lifetime())):
        totals["ended", tenant, state] += count
        totals["within", within and float(within)] += count
        totals["ms",] += max(0, round(seconds * 1000))
    return totals


def delivery_attempts(since: datetime, until: datetime) -> Totals:
    """(channel, outcome)."""
    made = DeliveryAttempt.objects.filter(pk__gte=first_id_at(since), pk__lt=first_id_at(until))
    groups = made.order_by().values_list("delivery__channel").annotate(n=Count("*"), ok=Count("pk", filter=Q(error="")))
    totals: Totals = Counter()
    for channel, count, succeeded in groups:
        totals[channel, "succeeded"], totals[channel, "failed"] = succeeded, count - succeeded
    return totals


def _until(tally: Tally, source: Source, moment: datetime) -> Totals:
    totals: Totals = Counter({tuple(key): count for *key, count in tally.totals})
    totals.update(source(tally.until, moment))
    return totals


def read(source: Source) -> Totals:
    tally = Tally.objects.filter(pk=source.__name__).first() or Tally()
    return _until(tally, source, timezone.now() + _SETTLED_AFTER)


def advance() -> None:
    moment = timezone.now() - _SETTLED_AFTER
    for source in (tasks, delivery_attempts):
        tally = Tally.objects.get_or_create(pk=source.__name__)[0]
        totals = [[*key, count] for key, count in _until(tally, source, moment).items()]
        if totals != tally.totals:
            # If another worker got there first, its count stands.
            Tally.objects.filter(pk=tally.pk, until=tally.until).update(until=moment, totals=totals)
