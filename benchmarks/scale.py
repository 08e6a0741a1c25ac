"""The same work on an empty and on a full PostgreSQL installation, in turn."""

import contextlib
import functools
from argparse import Namespace
from collections.abc import Iterator

import psycopg

from benchmarks import calls, rig
from benchmarks.figures import Figure, in_turn
from benchmarks.tasks import Engine
from reach_sdk import Client
from tests.support.processes import Installation

FINISHED, PENDING, TOOLS, TENANTS = 1_000_000, 50_000, 5000, 1000


def _fill(reach: Installation) -> None:
    """The pending tasks wait for an agent that is offline. The finished ones are copies of one, with its last event."""
    tool = {"endpoint": "http://127.0.0.1:9/", "request_schema": calls.SCHEMA}
    reach.apply(
        {
            "tenants": [{"name": f"tenant-{number}"} for number in range(TENANTS)],
            "tools": [{"name": f"filler.tool{number}", **tool} for number in range(TOOLS)],
            "agents": [{"name": "away", "skills": ["later"]}],
        }
    )
    for number in range(10):
        with Client(reach.url, reach.key(tenant=f"tenant-{number}")) as client:
            client.submit_batch({"skills": ["later"]} for _ in range(PENDING // 10))
    old_id = (
        "(lpad(to_hex((extract(epoch FROM now())::bigint - 3600) * 1000), 12, '0') || lpad(to_hex(n), 20, '0'))::uuid"
    )
    with psycopg.connect(reach.env["DATABASE_URL"], autocommit=True) as database:
        for table, where, changed in (
            ("dispatch_task", "state", {"id": old_id, "trace_id": "md5(n::text)", "idempotency_key": "NULL"}),
            ("dispatch_event", "type", {"task_id": old_id}),
        ):
            names = [column.name for column in database.execute(f"SELECT * FROM {table} LIMIT 0").description]
            values = ", ".join(changed.get(name, f'"{name}"') for name in names)
            one = f"(SELECT * FROM {table} WHERE {where} LIKE '%succeeded' LIMIT 1) AS one"
            database.execute(f"INSERT INTO {table} SELECT {values} FROM {one}, generate_series(1, {FINISHED}) AS n")
        database.execute("VACUUM ANALYZE")
        database.execute("CHECKPOINT")


def measure(options: Namespace) -> Iterator[Figure]:
    work: dict[tuple[str, str], dict] = {}
    with contextlib.ExitStack() as stack:
        for side in ("Empty", "Full"):
            reach = stack.enter_context(rig.installation(postgresql=True))
            reach.env["REACH_MAX_PENDING_TASKS"] = str(2 * PENDING)
            key, *_ = calls.register(reach)
            gateway, engine = calls.Gateway(reach.url, key, reach.up()), Engine(reach)
            if side == "Full":
                _fill(reach)
            call = functools.partial(gateway.load, "small", "MCP 2026", 32, options.seconds)
            call()
            work.setdefault(("tool calls", "calls/s"), {})[side] = call
            work.setdefault(("batch submit", "tasks/s"), {})[side] = engine.batch
            work.setdefault(("one task a request", "tasks/s"), {})[side] = engine.single
        for (what, unit), sides in work.items():
            found = in_turn(options.rounds, sides)
            yield Figure(f"Full system, {what}", unit, found["Full"]["rate"], "Empty", found["Empty"]["rate"])
