"""Empty tasks from submission to stored result, beside DBOS and Procrastinate, with both cores open to all."""

import functools
import json
import statistics
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Iterator

from benchmarks import rig
from benchmarks.figures import Figure, in_turn
from reach_sdk import Client
from tests.support.processes import Installation
from tests.support.waiting import eventually

PEERS = {"DBOS": "dbos_tasks.py", "Procrastinate": "procrastinate_tasks.py"}
PEER_COUNTS = {"batch": 1500, "single": 1500, "idle": 40}
WORK = {"batch": "Tasks, batch submit", "single": "Tasks, one a request, 32 connections", "idle": "Submit to handler"}


class Engine:
    """A tenant's client, and one instance of an SDK agent with 200 slots."""

    def __init__(self, reach: Installation) -> None:
        agent = {"name": "echo", "tenant": "acme", "skills": ["echo"], "max_concurrency": 200}
        reach.apply({"tenants": [{"name": "acme"}], "agents": [agent]})
        self.url, self.key = reach.url, reach.key(tenant="acme")
        reach.env |= {"REACH_URL": reach.url, "REACH_AGENT_KEY": reach.key(agent="echo")}
        self.agent = reach.start([sys.executable, rig.PROGRAMS / "agent.py"])
        self.client = Client(self.url, self.key)
        self._api = reach.api(self.key)
        self.client.run("echo", 0, timeout=60)

    def _drained(self) -> bool:
        """Whether the newest tasks, which are the last to run, have all ended."""
        newest = self._api.get("/api/v1/tasks?limit=1").json()["results"][0]["id"]
        self.client.wait(newest, timeout=300)
        return not self._api.get("/api/v1/tasks?state=running&limit=1").json()["results"]

    def batch(self, count: int = 5000) -> dict[str, float]:
        started = time.monotonic()
        tasks = self.client.submit_batch({"skills": ["echo"], "input": number} for number in range(count))
        eventually(self._drained)
        seconds = time.monotonic() - started
        stored = {task.id: task.result for _, task in zip(range(count), self.client.tasks(limit=1000), strict=False)}
        assert [stored[task.id][0] for task in tasks] == list(range(count))
        return {"rate": count / seconds}

    def single(self, seconds: int = 4) -> dict[str, float]:
        started = time.monotonic()
        headers = {"Authorization": f"Bearer {self.key}"}
        sent = rig.wrk(f"{self.url}/api/v1/tasks", {"skills": ["echo"], "input": 1}, headers, '"state"', 32, seconds)
        eventually(self._drained)
        rate = sent["count"] / (time.monotonic() - started)
        assert not any(self.client.tasks(state="failed"))
        return {"rate": rate}

    def idle(self) -> dict[str, float]:
        waits = []
        for _ in range(PEER_COUNTS["idle"]):
            time.sleep(0.053)
            sent, began = self.client.run("echo", time.time(), timeout=60)
            waits.append(began - sent)
        return {"ms": statistics.median(waits) * 1000}


def _peer(program: str, mode: str) -> dict[str, float]:
    with rig.installation(postgresql=True) as empty:
        command = [rig.peer_python("engines"), rig.PROGRAMS / program, mode, str(PEER_COUNTS[mode])]
        return json.loads(subprocess.check_output(command, env=empty.env, timeout=300).splitlines()[-1])


def measure(options: Namespace) -> Iterator[Figure]:
    for database in ("PostgreSQL", "SQLite"):
        peers = PEERS if options.peers and database == "PostgreSQL" else {}
        with rig.installation(database == "PostgreSQL") as reach:
            reach.up()
            engine = Engine(reach)
            for mode, work in WORK.items():
                sides = {name: functools.partial(_peer, program, mode) for name, program in peers.items()}
                found = in_turn(options.rounds, {"us": getattr(engine, mode), **sides})
                key, unit = ("ms", "median ms") if mode == "idle" else ("rate", "tasks/s")
                for name in peers or [""]:
                    yield Figure(f"{work}, {database}", unit, found["us"][key], name, found.get(name, {}).get(key))
