"""The cost of ten million tasks a day: that rate, steadily, each task with three tool calls and a webhook.

PostgreSQL must be on this machine, since its processes are read.
"""

import asyncio
import contextlib
import sys
import time
from argparse import Namespace
from collections.abc import Iterator

import aiohttp
import psycopg

from benchmarks import calls, rig
from benchmarks.figures import Figure
from reach_core import signing
from tests.support.upstream import Upstream
from tests.support.waiting import eventually

TASKS_A_SECOND, SECONDS = 10_000_000 / 86_400, 60
_AGENT = f"""
from reach_sdk import Agent
async def work(task):
    return [(await task.call(tool, {calls.ARGUMENTS})).data["id"] for tool in ("small", "small", "write")]
Agent(work).run()
"""


async def _submit(url: str, key: str, count: int) -> None:
    async with aiohttp.ClientSession(url, headers={"Authorization": f"Bearer {key}"}, raise_for_status=True) as session:

        async def submit() -> None:
            async with session.post("/api/v1/tasks", json={"skills": ["orders"], "input": "x" * 200}) as reply:
                await reply.read()

        started = time.monotonic()
        async with asyncio.TaskGroup() as group:
            for number in range(count):
                await asyncio.sleep(started + number / TASKS_A_SECOND - time.monotonic())
                group.create_task(submit())


def measure(options: Namespace) -> Iterator[Figure]:
    with rig.installation(postgresql=True) as reach, contextlib.closing(Upstream()) as receiver:
        calls.register(reach)
        up = reach.up()
        agent = {"name": "clerk", "tenant": "acme", "skills": ["orders"], "tools": ["*"], "max_concurrency": 200}
        endpoint = {"name": "out", "tenant": "acme", "type": "webhook", "url": receiver.on("/", {}), "secret_env": "S"}
        reach.apply({"agents": [agent], "endpoints": [endpoint]}, S=signing.new_secret())
        reach.env |= {"REACH_URL": reach.url, "REACH_AGENT_KEY": reach.key(agent="clerk")}
        reach.start([sys.executable, "-c", _AGENT])
        key = reach.key(tenant="acme")

        def run(count: int) -> None:
            receiver.seen.clear()
            asyncio.run(_submit(reach.url, key, count))
            eventually(lambda: len(receiver.seen) >= count, 300)
            assert all(seen.body.count(calls.MARK.encode()) == 3 for seen in receiver.seen)

        run(500)
        with psycopg.connect(reach.env["DATABASE_URL"], autocommit=True) as database:
            roles = {"web": [up.child(" web")], "worker": [up.child(" worker")], "Redis": [up.child("-server")]}

            def costs() -> dict[tuple[str, str], float]:
                roles["PostgreSQL"] = [pid for (pid,) in database.execute("SELECT pid FROM pg_stat_activity")]
                (size,) = database.execute("SELECT pg_database_size(current_database())").fetchone()
                cpu = {(role, "CPU ms a task"): rig.cpu_seconds(pids) * 1000 for role, pids in roles.items()}
                return cpu | {("database", "KB a task"): size / 1000}

            count, before, started = round(TASKS_A_SECOND * SECONDS), costs(), time.monotonic()
            run(count)
            yield Figure("Ten million a day, the rate reached", "tasks/s", count / (time.monotonic() - started))
            for (what, unit), after in costs().items():
                yield Figure(f"Ten million a day, {what}", unit, (after - before[what, unit]) / count)
