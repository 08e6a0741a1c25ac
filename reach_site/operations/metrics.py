"""Prometheus metrics of the whole installation. They are read from the stores, so every web process gives the same."""

import itertools
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from django.db.models import Count, Min
from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from redis import RedisError

from dispatch.models import Lane, Task
from gateway import breaker
from gateway.models import Call, ToolTotal
from notify.models import Alert, Delivery, Endpoint
from reach_core import redis
from reach_site.console.figures import load
from reach_site.operations import jobs, tallies
from registry.models import Agent, Tenant, Tool

# Powers of two, which are also steps of the histograms that `gateway.stats` keeps, so the buckets are exact.
_CALL_SECONDS = [2**power / 1000 for power in (2, 4, 6, 7, 8, 9, 10, 11, 12, 13, 14, 16)]

Names = Mapping[int, str]


class _Installation(Collector):
    def collect(self) -> Iterable[Metric]:
        tenants = dict(Tenant.objects.values_list("pk", "name"))
        return itertools.chain(_calls(), _tasks(tenants), _agents(), _deliveries(), _from_redis(tenants))


def render() -> bytes:
    return generate_latest(_Installation())


def _family(kind: Any, name: str, meaning: str, labels: str, values: Mapping[Any, float]) -> Metric:
    family = kind(f"reach_{name}", meaning, labels=labels.split())
    for key, value in values.items():
        family.add_metric(key if isinstance(key, tuple) else (key,), value)
    return family


def _counter(name: str, meaning: str, labels: str, values: Mapping[Any, float]) -> Metric:
    return _family(CounterMetricFamily, name, meaning, labels, values)


def _gauge(name: str, meaning: str, labels: str, values: Mapping[Any, float]) -> Metric:
    return _family(GaugeMetricFamily, name, meaning, labels, values)


def _buckets(counts: Mapping[float, int], bounds: Sequence[float]) -> list[tuple[str, float]]:
    within = [(str(float(bound)), sum(n for seconds, n in counts.items() if seconds <= bound)) for bound in bounds]
    return [*within, ("+Inf", sum(counts.values()))]


def _seconds_since(moment: datetime | None) -> dict[tuple[()], float]:
    return {(): max(0, time.time() - moment.timestamp()) if moment else 0}


def _calls() -> Iterator[Metric]:
    totals = {row.tool_name: row for row in ToolTotal.objects.order_by("pk")}
    calls = {(name, status): n for name, row in totals.items() for status, n in row.statuses.items()}
    yield _counter("tool_calls", "Ended tool calls.", "tool status", calls)
    errors = {name: sum(row.statuses.values()) - row.statuses.get("ok", 0) for name, row in totals.items()}
    yield _counter("tool_errors", "Ended tool calls with any status but ok.", "tool", errors)
    yield _counter("tool_tokens", "Tokens given to agents.", "tool", {name: row.tokens for name, row in totals.items()})
    before = {name: row.tokens_before for name, row in totals.items()}
    yield _counter("tool_untrimmed_tokens", "Tokens of the replies before trimming.", "tool", before)
    latency = HistogramMetricFamily("reach_tool_call_duration_seconds", "Calls that were sent.", labels=["tool"])
    for name, row in totals.items():
        if counts := {int(ms) / 1000: n for ms, n in row.latencies.items()}:
            latency.add_metric([name], _buckets(counts, _CALL_SECONDS), row.duration_ms / 1000)
    yield latency
    waiting = Call.objects.filter(replay_of=None)
    unsettled = {
        state.value: waiting.filter(status=state).count() for state in (*Call.OPEN, Call.Status.OUTCOME_UNKNOWN)
    }
    yield _gauge("tool_calls_open", "Calls that await a worker, an upstream or a person.", "status", unsettled)


def _tasks(tenants: Names) -> Iterator[Metric]:
    totals = tallies.read(tallies.tasks)
    ended = {
        (name, state.value): totals["ended", pk, state.value] for pk, name in tenants.items() for state in Task.FINAL
    }
    yield _counter("tasks_ended", "Ended tasks.", "tenant state", ended)
    lifetimes = {key[1] or float("inf"): count for key, count in totals.items() if key[0] == "within"}
    yield HistogramMetricFamily(
        "reach_task_duration_seconds",
        "From submission to end.",
        buckets=_buckets(lifetimes, tallies.TASK_SECONDS),
        sum_value=totals["ms",] / 1000,
    )
    for name, meaning, counts in (
        ("tasks_queued", "Tasks that wait for an agent.", load.waiting_by_tenant()),
        ("tasks_running", "Tasks that an agent holds.", load.running_by_tenant()),
    ):
        yield _gauge(name, meaning, "tenant", {tenant: counts[pk] for pk, tenant in tenants.items()})
    oldest = None
    if Lane.objects.filter(pending__gt=0).exists():
        oldest = (
            Task.objects.filter(state=Task.State.PENDING).order_by("pk").values_list("created_at", flat=True).first()
        )
    yield _gauge("oldest_queued_task_age_seconds", "Since it was submitted.", "", _seconds_since(oldest))


def _agents() -> Iterator[Metric]:
    instances: Counter[tuple[str, str]] = Counter()
    slots: Counter[str] = Counter()
    held: Counter[str] = Counter()
    for agent in load.of_agents(Agent.objects.exclude(state=Agent.State.DISABLED)):
        name = agent.agent.name
        instances.update({(name, state): 0 for state in ("online", "draining", "offline")})
        instances.update((name, instance.state) for instance in agent.instances)
        slots[name] += agent.slots
        held[name] += agent.held
    yield _gauge("agent_instances", "Instances of enabled agents.", "agent state", instances)
    yield _gauge("agent_slots", "Tasks that its live instances can hold.", "agent", slots)
    yield _gauge("agent_slots_used", "Tasks that it holds.", "agent", held)


def _deliveries() -> Iterator[Metric]:
    attempts = tallies.read(tallies.delivery_attempts)
    yield _counter("delivery_attempts", "Attempts to deliver a message.", "channel outcome", attempts)
    states = {state: Delivery.objects.filter(state=state).count() for state in ("pending", "sending", "failed")}
    yield _gauge("deliveries", "Messages that have not arrived.", "state", states)
    due = Delivery.objects.filter(due_at__isnull=False).aggregate(at=Min("due_at"))["at"]
    yield _gauge("delivery_lag_seconds", "How long the most overdue attempt has been due.", "", _seconds_since(due))
    disabled = Endpoint.objects.filter(enabled=False).exclude(disabled_reason="").count()
    yield _gauge("endpoints_disabled", "Endpoints that were disabled because they failed.", "", {(): disabled})
    firing = dict(Alert.objects.filter(resolved_at=None).values_list("kind").annotate(n=Count("*")))
    yield _gauge("alerts_firing", "Built-in alerts.", "kind", dict.fromkeys(Alert.Kind.values, 0) | firing)


def _from_redis(tenants: Names) -> Iterator[Metric]:
    try:
        breakers, seen = breaker.open_breakers(), redis.sync_client().exists(jobs.WORKER_SEEN)
    except RedisError:
        breakers, seen = [], None
    yield _gauge("redis_up", "Whether Redis answers.", "", {(): seen is not None})
    yield _gauge("worker_up", "Whether any worker has run a job in the last minute.", "", {(): bool(seen)})
    tools = dict(Tool.objects.filter(pk__in=[item.tool_id for item in breakers]).values_list("pk", "name"))
    opened = {(tools[b.tool_id], tenants.get(b.tenant_id or 0, "")): 1 for b in breakers if b.tool_id in tools}
    yield _gauge("breaker_open", "Open breakers. Without a tenant, it is open for all.", "tool tenant", opened)
