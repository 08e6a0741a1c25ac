"""Calls over the last hour and day, from the gateway's per-minute totals."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from django.utils import timezone

from gateway import stats
from gateway.models import ToolMinute
from reach_site.console.figures import charts
from reach_site.console.figures.charts import Series
from reach_site.console.templatetags.console import duration, number

MIN_CALLS_TO_SUGGEST = 20


def last_hour() -> list[datetime]:
    now = timezone.now().replace(second=0, microsecond=0)
    return [now - timedelta(minutes=back) for back in range(59, -1, -1)]


@dataclass
class Totals:
    minutes: list[ToolMinute]

    def __post_init__(self) -> None:
        self.calls = sum(minute.calls for minute in self.minutes)
        self.errors = sum(minute.errors for minute in self.minutes)
        self.error_rate = 100 * self.errors / self.calls if self.calls else None
        before = sum(minute.tokens_before for minute in self.minutes)
        self.tokens_saved = max(0, before - sum(minute.tokens for minute in self.minutes))
        self.saved_share = 100 * self.tokens_saved / before if before else None

    @cached_property
    def ms(self) -> dict[str, int | None]:
        """p50, p95 and p99."""
        found = stats.percentiles(self.minutes)
        return {f"p{rank}": found.get(rank) for rank in (50, 95, 99)}

    @property
    def suggested_timeout_ms(self) -> int | None:
        """Twice P99, rounded up to half a second, and a second at least."""
        sent = sum(sum(minute.latencies.values()) for minute in self.minutes)
        if (p99 := self.ms["p99"]) is None or sent < MIN_CALLS_TO_SUGGEST:
            return None
        return min(600_000, max(1000, math.ceil(2 * p99 / 500) * 500))


class Traffic:
    """Of one tool or, without one, of all."""

    def __init__(self, tool_id: int | None = None) -> None:
        self._times = last_hour()
        self.day = Totals(list(stats.minutes(timezone.now() - timedelta(days=1), tool_id)))
        self.hour = Totals([minute for minute in self.day.minutes if minute.minute >= self._times[0]])
        by_time = {minute.minute: minute for minute in self.hour.minutes}
        self._minutes = [by_time.get(time) or ToolMinute() for time in self._times]

    def calls_chart(self) -> charts.Chart:
        worked = Series("OK", "accent", [minute.calls - minute.errors for minute in self._minutes])
        failed = Series("Errors", "bad", [minute.errors for minute in self._minutes])
        return charts.bars("Calls a minute", self._times, [worked, failed], number)

    def latency_chart(self) -> charts.Chart:
        ranks = [stats.percentiles([minute]) for minute in self._minutes]
        tones = {50: "accent", 95: "good", 99: "warn"}
        series = [Series(f"P{rank}", tone, [found.get(rank) for found in ranks]) for rank, tone in tones.items()]
        return charts.lines("Call latency", self._times, series, duration)
