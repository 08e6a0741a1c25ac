"""1,000 readers, each following a running task by SSE or WebSocket, beside 200 agents that wait for work."""

import asyncio
import json
import statistics
import time
from argparse import Namespace
from collections.abc import Callable, Iterator

import aiohttp

from benchmarks import rig
from benchmarks.figures import Figure

READERS, WAITING_AGENTS, EVENTS_A_SECOND, IDLE_SECONDS = 1000, 200, 200, 20


async def _watch(url: str, keys: dict[str, str], cpu: Callable[[], float]) -> tuple[float, dict[str, list[float]]]:
    delays: dict[str, list[float]] = {"SSE": [], "WebSocket": []}
    opened = asyncio.Semaphore(0)

    def bearer(token: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {token}"}

    def note(kind: str, event: dict) -> None:
        if event["type"] == "task.started":
            opened.release()
        elif event["type"] == "task.progress":
            delays[kind].append((time.monotonic() - float(event["data"]["message"])) * 1000)

    connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout(total=None)
    async with aiohttp.ClientSession(url, connector=connector, timeout=timeout, raise_for_status=True) as session:

        async def post(path: str, token: str, **body: object) -> dict:
            async with session.post(f"/api/v1/{path}", json=body, headers=bearer(token)) as reply:
                return await reply.json()

        async def keep_posting(path: str, agent: str, instance: str) -> None:
            while True:
                await post(path, keys[agent], instance=instance, wait=20)

        async def by_sse(task: str) -> None:
            headers = bearer(keys["tenant"]) | {"Accept": "text/event-stream"}
            async with session.get(f"/api/v1/tasks/{task}/events", headers=headers) as reply:
                async for line in reply.content:
                    if line.startswith(b"data:"):
                        note("SSE", json.loads(line[5:]))

        async def by_socket(task: str) -> None:
            async with session.ws_connect(f"/ws/tasks/{task}", headers=bearer(keys["tenant"])) as socket:
                async for frame in socket:
                    note("WebSocket", frame.json())

        await post("tasks/batch", keys["tenant"], tasks=[{"skills": ["busy"]}] * READERS)
        tasks = (await post("agent/claim", keys["busy"], instance="one", max=READERS, wait=10))["tasks"]
        assert len(tasks) == READERS
        work = [keep_posting("agent/heartbeat", "busy", "one")]
        work += [keep_posting("agent/claim", "waiting", f"w{number}") for number in range(WAITING_AGENTS)]
        work += [(by_sse, by_socket)[number % 2](task["id"]) for number, task in enumerate(tasks)]
        running = list(map(asyncio.create_task, work))
        async with asyncio.timeout(120):
            for _ in tasks:
                await opened.acquire()
            await asyncio.sleep(3)
            before = cpu()
            await asyncio.sleep(IDLE_SECONDS)
            idle = (cpu() - before) / IDLE_SECONDS
            reports = []
            for task in tasks * 2:
                report = post(f"tasks/{task['id']}/progress", task["lease"], message=str(time.monotonic()))
                reports.append(asyncio.create_task(report))
                await asyncio.sleep(1 / EVENTS_A_SECOND)
            await asyncio.gather(*reports)
            await asyncio.sleep(1)
        assert sum(map(len, delays.values())) == len(reports)
        assert not any(each.done() for each in running)
        for each in running:
            each.cancel()
        await asyncio.gather(*running, return_exceptions=True)
    return idle, delays


def measure(options: Namespace) -> Iterator[Figure]:
    with rig.installation() as reach:
        agents = [{"name": n, "tenant": "acme", "skills": [n], "max_concurrency": READERS} for n in ("busy", "waiting")]
        reach.apply({"tenants": [{"name": "acme"}], "agents": agents})
        keys = {
            "tenant": reach.key(tenant="acme"),
            "busy": reach.key(agent="busy"),
            "waiting": reach.key(agent="waiting"),
        }
        up = reach.up()
        pids = rig.family(up)
        idle, delays = asyncio.run(_watch(reach.url, keys, lambda: rig.cpu_seconds(pids)))
        for kind, found in delays.items():
            yield Figure(f"Report to reader, 1,000 open, {kind}", "P99 ms", statistics.quantiles(found, n=100)[98])
        yield Figure("All processes, idle with 1,000 readers and 200 waiting agents", "% of a core", idle * 100)
