"""What is wrong right now. Each function yields unsaved alerts, and is told which are firing already."""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Count, Max, Q, Sum
from redis import RedisError

from dispatch.models import Task
from gateway import breaker
from gateway.models import Call, ToolMinute
from notify.models import Alert, Endpoint
from reach_core.ids import first_id_at
from registry.models import Agent, Tool

Kind = Alert.Kind
Firing = dict[tuple[str, str], Alert]

_MINUTE, _RECENT, _BASELINE = timedelta(minutes=1), timedelta(minutes=5), timedelta(minutes=30)
# Below these, a ratio says nothing.
_FEWEST_ERRORS, _FEWEST_BEFORE = 10, 20
# An alert that is firing holds until the figure is this far back under its limit, so that it does not flap.
_HOLDS_TO = 0.7


def _page(model: str, pk: object = None) -> str:
    return f"{settings.REACH_PUBLIC_URL}/admin/{model}/" + (f"{pk}/change/" if pk else "")


def many_failures(now: datetime, firing: Firing) -> Iterator[Alert]:
    limit = settings.REACH_ALERT_FAILURES_PER_MINUTE
    counts = {
        ("tasks", "dispatch/task"): _task_totals(now - _MINUTE, now)[0],
        ("tool calls", "gateway/call"): Call.objects.filter(
            status__in=Call.FAILED, pk__gte=first_id_at(now - _MINUTE)
        ).count(),
    }
    for (what, model), count in counts.items():
        if count > limit * (_HOLDS_TO if (Kind.FAILURES, what) in firing else 1):
            summary = f"{count} {what} failed within a minute."
            yield Alert(kind=Kind.FAILURES, subject=what, summary=summary, link=_page(model))


def _task_totals(start: datetime, end: datetime) -> tuple[int, int]:
    ended = Task.objects.filter(finished_at__gte=start, finished_at__lt=end)
    totals = ended.aggregate(failed=Count("pk", filter=Q(state="failed")), total=Count("pk"))
    return totals["failed"], totals["total"]


def _call_totals(start: datetime, end: datetime) -> tuple[int, int]:
    minutes = ToolMinute.objects.filter(tool=None, minute__gte=start, minute__lt=end)
    totals = minutes.aggregate(failed=Sum("errors", default=0), total=Sum("calls", default=0))
    return totals["failed"], totals["total"]


def rising_error_rate(now: datetime, firing: Firing) -> Iterator[Alert]:
    for what, model, totals in (("tasks", "dispatch/task", _task_totals), ("tool calls", "gateway/call", _call_totals)):
        alert = firing.get((Kind.ERROR_RATE, what))
        slack = _HOLDS_TO if alert else 1
        failed, total = totals(now - _RECENT, now)
        if failed < _FEWEST_ERRORS * slack:
            continue
        # The baseline stays where it was when the alert fired, or a long outage would become the norm.
        end = (alert.fired_at if alert else now) - _RECENT
        failed_before, total_before = totals(end - _BASELINE, end)
        if total_before < _FEWEST_BEFORE:
            continue
        if failed * total_before >= settings.REACH_ALERT_ERROR_RATE_FACTOR * slack * max(failed_before, 1) * total:
            summary = (
                f"{failed / total:.1%} of {what} failed in five minutes, "
                f"against {failed_before / total_before:.1%} in the thirty before."
            )
            yield Alert(kind=Kind.ERROR_RATE, subject=what, summary=summary, link=_page(model))


def open_breakers(now: datetime, firing: Firing) -> Iterator[Alert]:
    try:
        opened = breaker.open_breakers()
    except RedisError:  # Nothing is known of them, which must neither resolve these alerts nor hold up the others.
        yield from (alert for alert in firing.values() if alert.kind == Kind.BREAKER_OPEN)
        return
    tools = Tool.objects.only("name", "tenant").in_bulk([one.tool_id for one in opened])
    for one in opened:
        if tool := tools.get(one.tool_id):
            yield Alert(
                kind=Kind.BREAKER_OPEN,
                subject=f"{tool.pk}:{one.tenant_id}" if one.tenant_id else str(tool.pk),
                tenant_id=one.tenant_id or tool.tenant_id,
                summary=f"The breaker of the tool {tool.name} opened: its calls "
                + ("were slow." if one.reason == "slow" else "kept failing."),
                link=_page("registry/tool", tool.pk),
            )


def offline_agents(now: datetime, firing: Firing) -> Iterator[Alert]:
    agents = Agent.objects.filter(state=Agent.State.ACTIVE).exclude(instances__online=True)
    # An instance that says goodbye is offline at once, and its successor needs a moment.
    long_ago = now - timedelta(seconds=settings.REACH_HEARTBEAT_TIMEOUT_S)
    for pk, name, tenant_id, seen_at in agents.values_list("pk", "name", "tenant").annotate(Max("instances__seen_at")):
        if (seen_at and seen_at < long_ago) or (Kind.AGENT_OFFLINE, str(pk)) in firing:
            summary, link = f"The agent {name} has no instance online.", _page("registry/agent", pk)
            yield Alert(kind=Kind.AGENT_OFFLINE, subject=str(pk), tenant_id=tenant_id, summary=summary, link=link)


def waiting_approvals(now: datetime, firing: Firing) -> Iterator[Alert]:
    waiting = Call.objects.filter(status=Call.Status.AWAITING_APPROVAL)
    for pk, tenant_id, tool, agent in waiting.values_list("pk", "tenant", "tool_name", "agent_name"):
        summary = f"A call to {tool}{f' by {agent}' if agent else ''} awaits approval."
        link = _page("gateway/call", pk)
        yield Alert(kind=Kind.APPROVAL, subject=str(pk), tenant_id=tenant_id, summary=summary, link=link)


def disabled_endpoints(now: datetime, firing: Firing) -> Iterator[Alert]:
    for endpoint in Endpoint.objects.filter(enabled=False).exclude(disabled_reason=""):
        yield Alert(
            kind=Kind.ENDPOINT_DISABLED,
            subject=str(endpoint.pk),
            tenant_id=endpoint.tenant_id,
            summary=f"The endpoint {endpoint.name} was disabled. {endpoint.disabled_reason}",
            link=_page("notify/endpoint", endpoint.pk),
        )


CONDITIONS: tuple[Callable[[datetime, Firing], Iterator[Alert]], ...] = (
    many_failures,
    open_breakers,
    offline_agents,
    waiting_approvals,
    disabled_endpoints,
    rising_error_rate,
)
