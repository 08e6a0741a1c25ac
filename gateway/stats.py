"""Totals, by the minute and for all time, and latency percentiles."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime

from django.db.models import QuerySet
from django.dispatch import Signal

from gateway.models import Call, ToolMinute, ToolTotal
from reach_core import rows

_TOTALS = ("calls", "errors", "tokens", "tokens_before")

# Sent inside the transaction that counts them, with `calls`.
calls_counted = Signal()


def _rounded(ms: int) -> str:
    """Up to the next of about eight steps per doubling, which keeps a minute's histogram small."""
    step = 1 << max(0, ms.bit_length() - 4)
    return str(-(-ms // step) * step)


def add(calls: list[Call]) -> None:
    """Count finished calls, in the caller's transaction."""
    _add_to_minutes(calls)
    _add_to_totals(calls)
    calls_counted.send(Call, calls=calls)


def _add_usage(row: ToolMinute | ToolTotal, calls: list[Call]) -> None:
    row.tokens += sum(call.tokens for call in calls)
    row.tokens_before += sum(call.tokens_before for call in calls)
    row.latencies = Counter(row.latencies) + Counter(_rounded(call.duration_ms) for call in calls if call.tries)


def _add_to_totals(calls: list[Call]) -> None:
    groups: dict[str, list[Call]] = defaultdict(list)
    for call in calls:
        groups[call.tool_name if call.tool_id else ""].append(call)
    stored = rows.locked([ToolTotal(tool_name=name) for name in groups])
    for name, group in groups.items():
        row = stored[name]
        row.statuses = Counter(row.statuses) + Counter(str(call.status) for call in group)
        row.duration_ms += sum(call.duration_ms for call in group if call.tries)
        _add_usage(row, group)
    rows.update(list(stored.values()), ["statuses", "duration_ms", "tokens", "tokens_before", "latencies"])


def _add_to_minutes(calls: list[Call]) -> None:
    groups: dict[tuple[int | None, int], list[Call]] = defaultdict(list)
    for call in calls:
        minute = int(call.created_at.timestamp()) // 60
        for tool_id in {call.tool_id, None}:
            groups[tool_id, minute].append(call)
    stored = rows.locked(
        [
            ToolMinute(id=f"{minute}:{tool_id or 0}", tool_id=tool_id, minute=datetime.fromtimestamp(minute * 60, UTC))
            for tool_id, minute in groups
        ]
    )
    for (tool_id, minute), group in groups.items():
        row = stored[f"{minute}:{tool_id or 0}"]
        row.calls += len(group)
        row.errors += sum(call.error is not None for call in group)
        _add_usage(row, group)
    rows.update(list(stored.values()), [*_TOTALS, "latencies"])


def minutes(since: datetime, tool_id: int | None = None) -> QuerySet[ToolMinute]:
    """One tool's minutes or, with no tool, those of all calls. A minute without calls has no row."""
    return ToolMinute.objects.filter(tool=tool_id, minute__gte=since.replace(second=0, microsecond=0)).order_by(
        "minute"
    )


def percentiles(of: Iterable[ToolMinute]) -> dict[int, int]:
    """{50: ms, 95: ms, 99: ms} over the calls that were sent, failed ones included; empty if there are none."""
    counts: Counter[str] = Counter()
    for minute in of:
        counts.update(minute.latencies)
    found: dict[int, int] = {}
    seen, total = 0, counts.total()
    for ms in sorted(counts, key=int):
        seen += counts[ms]
        for rank in (50, 95, 99):
            if seen >= math.ceil(total * rank / 100):
                found.setdefault(rank, int(ms))
    return found
