"""How many tasks ended in each minute of the last hour.

A minute that is over is counted once and kept in Redis, and a job keeps that up. So a page counts only the
latest minute or two, however busy the hour was.
"""

import contextlib
from collections import Counter
from datetime import datetime, timedelta

from django.db.models import CharField, Count
from django.db.models.functions import Cast, Substr
from django.utils import timezone
from redis import RedisError

from dispatch.models import Task
from reach_core import jsonio, redis
from reach_site.console.figures import charts, traffic
from reach_site.console.figures.charts import Series
from reach_site.console.templatetags.console import number

_KEY = "reach:tasks-ended"
_OVER_AFTER = timedelta(seconds=70)  # From its start. A commit can lag behind the time that it records.


def ended_by_minute() -> dict[datetime, Counter[str]]:
    minutes = {f"{minute:%Y-%m-%d %H:%M}": minute for minute in traffic.last_hour()}
    kept = {}
    with contextlib.suppress(RedisError):
        kept = jsonio.loads(redis.sync_client().get(_KEY) or "{}")
    since = next((minute for name, minute in minutes.items() if name not in kept), timezone.now())
    counts: dict[str, Counter[str]] = {
        name: Counter(kept.get(name) if minute < since else None) for name, minute in minutes.items()
    }
    # As text, since SQLite truncates a date by calling back into Python for each row.
    ended = Task.objects.filter(finished_at__range=(since, timezone.now())).annotate(
        minute=Substr(Cast("finished_at", CharField()), 1, 16)
    )
    for name, state, tasks in ended.values_list("minute", "state").annotate(tasks=Count("finished_at")):
        if name in counts:
            counts[name][state] = tasks
    over = {name: dict(counts[name]) for name, minute in minutes.items() if minute + _OVER_AFTER < timezone.now()}
    if over != kept:
        with contextlib.suppress(RedisError):
            redis.sync_client().set(_KEY, jsonio.dumps(over), ex=3600)
    return {minute: counts[name] for name, minute in minutes.items()}


def chart(ended: dict[datetime, Counter[str]]) -> charts.Chart:
    tones = {"succeeded": "accent", "failed": "bad", "cancelled": "plain"}
    series = [
        Series(state.title(), tone, [counts[state] for counts in ended.values()]) for state, tone in tones.items()
    ]
    return charts.bars("Tasks a minute", list(ended), series, number)
