"""The home page, which answers "is anything wrong?", and the search box."""

import contextlib
import re
from collections import Counter
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from dispatch.models import Task
from gateway import spending
from gateway.models import Call
from notify.models import Delivery
from reach_site.console.figures import load, previews, problems, throughput
from reach_site.console.figures.traffic import Traffic
from reach_site.console.site import site
from reach_site.console.templatetags.console import admin_url
from registry.models import Agent, Tenant, Tool

_RESULTS = 25
_SHORT_IDS_AMONG = 100_000


def home(request: HttpRequest) -> HttpResponse:
    tenants, agents = Tenant.objects.in_bulk(), load.of_agents(Agent.objects.all())
    context: dict[str, Any] = {
        "problems": problems.find(agents),
        "may_operate": request.user.has_perm("registry.add_tool"),
    }
    if not Task.objects.exists():
        context["steps"] = {"tenant": bool(tenants), "tool": Tool.objects.exists(), "agent": bool(agents)}
        if not Call.objects.exists():
            return site.page(request, "console/home.html", "Home", **context)
    ended, spent = throughput.ended_by_minute(), spending.spent_this_month()
    totals = sum(ended.values(), Counter[str]())
    spenders = sorted(
        ((cost, pk) for (pk, tool), cost in spent.items() if not tool and cost and pk in tenants), reverse=True
    )
    return site.page(
        request,
        "console/home.html",
        "Home",
        **context,
        traffic=Traffic(),
        waiting=load.waiting_by_tenant().total(),
        running=sum(agent.held for agent in agents),
        slots=sum(agent.slots for agent in agents),
        ended=totals.total(),
        failed=totals["failed"],
        tasks_chart=throughput.chart(ended),
        spenders=[(tenants[pk], cost) for cost, pk in spenders[:6]],
        failures=previews.tasks().filter(state=Task.State.FAILED).prefetch_related("tenant").order_by("-pk")[:5],
    )


def find(request: HttpRequest) -> HttpResponse:
    """By a task's, call's or delivery's id, a trace, a session or a user. Each is one read of an index."""
    sought = request.GET.get("q", "").replace("\0", "").strip()[:200]
    with contextlib.suppress(ValueError):
        for model in (Task, Call, Delivery):
            if row := model._default_manager.filter(pk=UUID(sought)).only("pk").first():
                return redirect(admin_url(row))
    tasks, calls, failed = previews.tasks(), previews.calls(), []
    found_tasks, found_calls = [], []
    if sought:
        trace = (match[1] if (match := re.fullmatch(r"\w\w-(\w{32})-\w{16}-\w\w", sought)) else sought).lower()
        of_tasks = [previews.having(tasks, "session_id", sought), previews.having(tasks, "user_id", sought)]
        found_tasks = _newest([*of_tasks, tasks.filter(trace_id=trace), *_by_short_id(tasks, sought)])
        of_calls = [calls.filter(session_id=sought), calls.filter(trace_id=trace)]
        found_calls = _newest(of_calls)
        # Failures come first, even those behind more successes than a page holds.
        windows = [rows.order_by("-pk").values("pk")[:5000] for rows in of_calls]
        failed = _newest([calls.filter(pk__in=window, error__isnull=False) for window in windows])
    return site.page(
        request, "console/found.html", "Search", sought=sought, tasks=found_tasks, calls=found_calls, failed=failed
    )


def _by_short_id(tasks: QuerySet[Any], sought: str) -> list[QuerySet[Any]]:
    """Tables show the end of an id, which no index covers, so it is looked for among recent tasks."""
    if not re.fullmatch("[0-9a-f]{8}", sought):
        return []
    oldest = Task.objects.order_by("-pk").values_list("pk", flat=True)[_SHORT_IDS_AMONG:].first()
    return [tasks.filter(pk__in=Task.objects.filter(pk__gte=oldest or UUID(int=0), pk__endswith=sought).values("pk"))]


def _newest(queries: list[QuerySet[Any]]) -> list[Any]:
    rows = {row.pk: row for query in queries for row in query.prefetch_related("tenant").order_by("-pk")[:_RESULTS]}
    return [rows[pk] for pk in sorted(rows, reverse=True)[:_RESULTS]]
