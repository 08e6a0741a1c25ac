"""What the tenants do: submit tasks with the SDK, cancel a few, follow a few, and remember what they were told."""

import itertools
import random
import time
from concurrent.futures import ThreadPoolExecutor

from reach_sdk import Client
from tests.chaos.deployment import COST

PATIENCE = 150


def quotas(tasks):
    """`ample` never reaches its cost quota. `tight` gets a tenth of the tasks, and spends its own about halfway."""
    return {
        "ample": {"max_running_tasks": 100, "cost_per_month": float(COST * tasks * 10)},
        "tight": {"max_running_tasks": 10, "cost_per_month": float(COST * (tasks // 16))},
    }


class Tenants:
    def __init__(self, deployment, seed):
        self.acknowledged = {}  # Task id -> (tenant, input).
        self.followed = {}  # Task id -> a future of the events that were streamed.
        self._clients = {name: Client(deployment.url, key, retry_for=PATIENCE) for name, key in deployment.keys.items()}
        self._random = random.Random(seed)
        self._numbers, self._turns = itertools.count(1), itertools.count()
        self._submitter, self._followers = ThreadPoolExecutor(1), ThreadPoolExecutor(50)

    def submit(self, count, seconds):
        """Submit in the background, spread over `seconds`. Returns a future."""
        return self._submitter.submit(self._submit, count, seconds)

    def _submit(self, count, seconds):
        size = count // 5 + 1
        for done in range(0, count, size):
            turn = next(self._turns)
            tenant = "tight" if turn % 10 == 5 else "ample"
            client, plans = self._clients[tenant], [self._plan() for _ in range(min(size, count - done))]
            asked = [{"skills": "write", "input": plan, "max_attempts": 20} for plan in plans]
            tasks = [client.submit(**asked[0]), *client.submit_batch(asked[1:])]
            for task, plan in zip(tasks, plans, strict=True):
                self.acknowledged[task.id] = tenant, plan
                if plan["ending"] == "cancel":
                    client.cancel(task)
            if turn % 3 == 0:
                self.followed[tasks[0].id] = self._followers.submit(list, client.events(tasks[0]))
            time.sleep(seconds * size / count)

    def _plan(self):
        return {
            "n": next(self._numbers),
            "writes": self._random.choice([1, 1, 1, 2]),
            "background": self._random.random() < 0.1,
            "think": round(self._random.uniform(0, 0.3), 2),
            "ending": self._random.choices(["succeed", "retry", "fail", "cancel"], [90, 6, 2, 2])[0],
        }

    def close(self):
        for threads in (self._submitter, self._followers):
            threads.shutdown(wait=False, cancel_futures=True)
        for client in self._clients.values():
            client.close()
