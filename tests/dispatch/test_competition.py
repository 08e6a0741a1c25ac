"""Real processes. REACH_TEST_TASKS=10000 runs it at full size."""

import os
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.support.processes import free_port

TASKS = int(os.environ.get("REACH_TEST_TASKS", 400))
SLOTS, RUNNING, SHARE = 8, 12, 20


class Books:
    """What agents hold. A task counts from its claim's reply until just before its report, so never too long."""

    def __init__(self):
        self.claims, self.held, self.peak = Counter(), Counter(), Counter()
        self._lock = threading.Lock()

    def note(self, instance, tasks, change):
        with self._lock:
            for task in tasks:
                self.claims[task["id"]] += change > 0
                for key in (instance, task["tenant"]):
                    self.held[key] += change
                    self.peak[key] = max(self.peak[key], self.held[key])


def test_competing_instances_get_no_task_twice_and_overrun_nothing(installation):
    installation.redis()
    quotas = {"small": {"max_running_tasks": RUNNING}, "sharing": {"max_slots_per_agent": SHARE}, "free": {}}
    installation.apply(
        {
            "tenants": [{"name": name, "quota": quota} for name, quota in quotas.items()],
            "agents": [{"name": "worker", "skills": ["work"], "max_concurrency": SLOTS}],
        }
    )
    installation.worker(), installation.worker()
    with ThreadPoolExecutor(6) as pool:
        webs = pool.map(installation.web, [None, free_port()])
        agent_key = pool.submit(installation.key, agent="worker")
        keys = list(pool.map(lambda name: installation.key(tenant=name), quotas))
        urls = [web.url for web in webs]
    books, finished = Books(), threading.Event()

    def submit(start):
        client = installation.api(keys[start // 50 % 3], urls[start // 50 % 2])
        tasks = [{"skills": ["work"], "input": n} for n in range(start, min(TASKS, start + 50))]
        client.post("/api/v1/tasks/batch", json={"tasks": tasks}).raise_for_status()

    def work(number):
        # Each instance has two loops, one on each web process.
        instance, client = f"i{number // 2}", installation.api(agent_key.result(), urls[number % 2])
        try:
            while not finished.is_set():
                reply = client.post("/api/v1/agent/claim", json={"instance": instance, "max": 100, "wait": 0.5})
                tasks = reply.raise_for_status().json()["tasks"]
                books.note(instance, tasks, 1)
                client.post("/api/v1/agent/heartbeat", json={"instance": instance}).raise_for_status()
                books.note(instance, tasks, -1)
                reports = [{"lease": task["lease"], "type": "complete", "result": task["input"]} for task in tasks]
                results = client.post("/api/v1/agent/reports", json={"reports": reports}).json()["results"]
                assert all(result["state"] == "succeeded" for result in results)
                if len(books.claims) == TASKS:
                    return
        finally:
            finished.set()

    with ThreadPoolExecutor(24) as pool:
        workers = [pool.submit(work, number) for number in range(20)]
        try:
            list(pool.map(submit, range(0, TASKS, 50)))
            finished.wait(170 + TASKS / 20)
        finally:
            finished.set()
        assert [worker.result() for worker in workers] == [None] * 20

    assert Counter(books.claims.values()) == {1: TASKS}
    assert max(peak for name, peak in books.peak.items() if name not in quotas) <= SLOTS
    assert books.peak["small"] <= RUNNING
    assert books.peak["sharing"] <= SHARE
    stored = []
    for key in keys:
        client, url = installation.api(key), "/api/v1/tasks?limit=1000"
        while url:
            page = client.get(url).json()
            stored, url = stored + page["results"], page["next"]
    assert sorted((t["result"], t["state"], t["attempt"]) for t in stored) == [
        (n, "succeeded", 1) for n in range(TASKS)
    ]
