"""The console's pages over a million tasks and a million calls from the last day.

It runs in this process, on SQLite or, if REACH_TEST_DATABASE_URL is set, on PostgreSQL. A time is that of
the whole Django request, without the network. Every page's time goes to standard error.
"""

import contextlib
import functools
import logging
import os
import statistics
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any

from django.db import connection, models
from django.test.utils import CaptureQueriesContext, override_settings
from django.utils import timezone

from benchmarks.figures import Figure
from dispatch.models import Task
from gateway.models import Call, ToolMinute
from reach_site.console.board import snapshots
from registry.models import Tenant, Tool
from tests.console.world import World
from tests.support import stores
from tests.support.browser import make_user, signed_in
from tests.support.upstream import Upstream

ROWS = int(os.environ.get("BENCH_ROWS", 1_000_000))
REPORTED = {
    "/admin/": "home page",
    "/admin/dispatch/task/": "list of tasks",
    "/admin/gateway/call/?status=failed": "list of failed calls",
    "/admin/find/?q=session-77": "search by session",
}


def _copy(row: models.Model, **changed: str) -> None:
    """Insert ROWS copies of a row, oldest first, with SQL in `n` for the columns that differ."""
    step = 86_400_000 // ROWS
    ms = f"({int(time.time() * 1000) - 86_400_000} + n * {step})"
    if connection.vendor == "sqlite":
        numbers = f"(WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < {ROWS}) SELECT n FROM s)"
        parts = {"id": f"printf('%012x%020x', {ms}, n)", "time": f"datetime({ms} / 1000, 'unixepoch')"}
    else:
        numbers = f"generate_series(1::bigint, {ROWS}) AS n"
        parts = {"id": f"(lpad(to_hex({ms}), 12, '0') || lpad(to_hex(n), 20, '0'))::uuid"}
        parts["time"] = f"to_timestamp({ms} / 1000.0)"
    changed = {"id": "{id}", "created_at": "{time}", "trace_id": "'trace-' || n", **changed}
    table, columns = row._meta.db_table, [field.column for field in row._meta.concrete_fields]
    values = [changed[name].format(**parts) if name in changed else f'one."{name}"' for name in columns]
    names = ", ".join(f'"{name}"' for name in columns)
    with connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO {table} ({names}) SELECT {', '.join(values)} FROM {table} AS one, {numbers} "
            f"WHERE one.id = '{row.pk.hex}'"
        )


def _fill(task: Task, call: Call) -> None:
    common = {"session_id": "'session-' || n / 5"}
    state = "CASE WHEN n % 50 = 0 THEN 'failed' ELSE 'succeeded' END"
    _copy(task, **common, user_id="'user-' || n % 10", state=state, finished_at="{time}")
    _copy(call, **common, task_id="{id}", status="CASE WHEN n % 50 = 0 THEN 'timeout' ELSE 'ok' END")
    now, latencies = timezone.now().replace(second=0, microsecond=0), {str(10 * ms): 20 for ms in range(1, 36)}
    ToolMinute.objects.bulk_create(
        ToolMinute(f"{back}:{tool}", tool, now - timedelta(minutes=back), 700, 14, 9000, 50_000, latencies)
        for back in range(5, 1440)
        for tool in (None, call.tool_id)
    )
    if connection.vendor != "sqlite":  # As autovacuum would. Nothing analyses a SQLite database.
        connection.cursor().execute("VACUUM ANALYZE")


def _addresses(task: Task, call: Call) -> list[str]:
    """Filters and searches that match nearly everything, little, or nothing."""
    quiet, unused = Tenant.objects.get(name="quiet").pk, Tool.objects.create(name="unused", endpoint="http://h").pk
    middle = Task.objects.order_by("pk").values_list("pk", flat=True)[ROWS // 2]
    tasks = ["state=failed", "user_id=user-3", f"before={middle}", f"tenant={quiet}", "session_id=session-77"]
    tasks += [
        f"tenant={tenant}&state={state}" for tenant in (task.tenant_id, quiet) for state in ("running", "succeeded")
    ]
    tasks += [f"tenant={task.tenant_id}&{query}" for query in ("session_id=session-77", "trace_id=trace-9")]
    calls = [f"tool={unused}", f"tool={call.tool_id}&status=denied", "session_id=session-77&status=failed"]
    calls += [f"tenant={tenant}&status={status}" for tenant in (task.tenant_id, quiet) for status in ("ok", "failed")]
    calls += [f"tenant={task.tenant_id}&tool={unused}", f"tool={call.tool_id}&trace_id=trace-9"]
    return [
        *(f"/admin/dispatch/task/?{query}" for query in tasks),
        *(f"/admin/gateway/call/?{query}" for query in calls),
        *(f"/admin/find/?q={sought}" for sought in ("session-77", "user-3", "trace-9", "0badcafe", "nothing")),
    ]


def _time(name: str, work: Callable[[], Any], rounds: int) -> float:
    work()
    turns = []
    for _ in range(rounds):
        connection.queries_log.clear()
        with CaptureQueriesContext(connection) as queries:
            started = time.perf_counter()
            assert getattr(work(), "status_code", 200) in (200, 302), name
            turns.append(1000 * (time.perf_counter() - started))
    ms = statistics.median(turns)
    print(f"{ms:6.0f} ms {len(queries):3} queries  {name}", file=sys.stderr)
    for query in queries:
        if float(query["time"]) > 0.1:
            print(f"          {query['time']} s: …{query['sql'][-260:]}", file=sys.stderr)
    return ms


def measure(options: Namespace) -> Iterator[Figure]:
    logging.disable(logging.INFO)
    with contextlib.ExitStack() as stack:
        stack.enter_context(override_settings(ALLOWED_HOSTS=["testserver"]))
        stack.callback(connection.creation.destroy_test_db, connection.settings_dict["NAME"], verbosity=0)
        connection.creation.create_test_db(verbosity=0, serialize=False)
        stack.enter_context(contextlib.contextmanager(stores.redis_server.__wrapped__)())
        world = World(Tenant.objects.create(name="quiet"), stack.enter_context(contextlib.closing(Upstream())))
        urls, client = world.fill("sample"), signed_in(make_user("operator"))
        task, call = Task.objects.get(state="failed"), Call.objects.get(status="ok")
        _fill(task, call)
        work = {url: functools.partial(client.get, url) for url in [*urls, *_addresses(task, call)]}
        for view in ({}, {"tenant": task.tenant_id}, {"tenant": world.tenant.pk}, {"text": "nothing"}):
            work[f"board snapshot {view}"] = functools.partial(snapshots.take, snapshots.View(**view))
        times = {name: _time(name, run, options.rounds) for name, run in work.items()}
    over = f"{ROWS:,} tasks and calls, {connection.display_name}"
    for url, name in REPORTED.items():
        yield Figure(f"Console, {name}: {over}", "ms", times[url])
    yield Figure(f"Console, slowest of {len(times)} pages: {over}", "ms", max(times.values()))
