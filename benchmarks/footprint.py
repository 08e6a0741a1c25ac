"""Memory under a mix of calls and tasks, and the time from a restart to the first served call.

It runs on SQLite or, if REACH_TEST_DATABASE_URL is set, on PostgreSQL.
"""

import contextlib
import os
import statistics
import time
from argparse import Namespace
from collections.abc import Iterator

import httpx

from benchmarks import calls, rig
from benchmarks.figures import Figure
from benchmarks.tasks import Engine
from tests.support.processes import REACH
from tests.support.waiting import eventually


def measure(options: Namespace) -> Iterator[Figure]:
    database = "PostgreSQL" if os.environ.get("REACH_TEST_DATABASE_URL") else "SQLite"
    with rig.installation(database == "PostgreSQL") as reach:
        key, *_ = calls.register(reach)
        up = reach.up()
        gateway, engine = calls.Gateway(reach.url, key, up), Engine(reach)
        web, everything, readings = [up.child(" web")], rig.family(up), []
        ends = time.monotonic() + options.soak
        while len(readings) < 3 or time.monotonic() < ends:
            for tool in calls.TOOLS:
                gateway.load(tool, "MCP 2026", 32, 3)
            engine.batch(2000)
            readings.append((rig.megabytes(web), rig.megabytes(everything)))
        third = len(readings) // 3
        for index, what in enumerate(("Web process", "All of `reach up`")):
            early, late = (max(reading[index] for reading in part) for part in (readings[:third], readings[-third:]))
            work = f"{what}, last third of {options.soak} s of load, {database}"
            yield Figure(work, "MB", late, "First third", early)
        yield Figure(f"Web process at its peak, {database}", "MB", rig.megabytes(web, "VmHWM"))

        engine.agent.stop()
        api, restarts = reach.api(key), []

        def served() -> bool:
            with contextlib.suppress(httpx.TransportError):
                return api.post("/api/v1/tools/small/call", json={"arguments": calls.ARGUMENTS}).is_success
            return False

        for _ in range(options.rounds):
            up.stop()
            started = time.monotonic()
            up = reach.start([*REACH, "up", "--port", str(reach.port)])
            eventually(served, 60)
            restarts.append(time.monotonic() - started)
        yield Figure(f"`reach up` to the first served call, {database}", "s", statistics.median(restarts))
