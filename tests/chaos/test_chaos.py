"""Tasks flow while parts break. `--chaos-tasks=20000 -s` is the long form, and prints its figures."""

import contextlib
import functools
import random
import time
from collections import Counter

import pytest
from django.db import connection

from tests.chaos.audit import audit
from tests.chaos.deployment import Deployment
from tests.chaos.outside import Ledger, Receiver
from tests.chaos.tenants import PATIENCE, Tenants, quotas
from tests.support.waiting import eventually

TASKS_PER_FAULT = 330
PROCESS_FAULTS = ["kill_web", "kill_worker", "kill_agent"]


class Run:
    def __init__(self, stack, folder, cluster, upstream, tasks, seed, timeout_ms):
        self.ledger, self.receiver, self.quotas = Ledger(upstream, seed), Receiver(upstream, seed), quotas(tasks)
        self.deployment = stack.enter_context(contextlib.closing(Deployment(folder, cluster)))
        self.deployment.start(self.quotas, self.ledger, self.receiver, timeout_ms)
        self.tenants = stack.enter_context(contextlib.closing(Tenants(self.deployment, seed)))

    def undelivered(self):
        assert not self.deployment.died()
        return len(self.tenants.acknowledged) - len(self.receiver.taken)

    def wait_for_writes(self):
        before = len(self.ledger.receipts)
        eventually(lambda: len(self.ledger.receipts) > before, PATIENCE)

    def finish(self):
        apis = [self.deployment.installation.api(key, self.deployment.url) for key in self.deployment.keys.values()]
        lists = ["calls?status=pending", "deliveries?state=pending", "deliveries?state=sending"]
        with contextlib.suppress(AssertionError):  # The audit says what is missing.
            eventually(lambda: self.undelivered() <= 0, PATIENCE)
            for api in apis:
                eventually(lambda api=api: not any(api.get(f"/api/v1/{each}").json()["results"] for each in lists), 60)
        assert not self.deployment.died()
        return audit(self.deployment, self.quotas, self.tenants, self.ledger, self.receiver)


@pytest.fixture
def start_run(request, tmp_path, upstream):
    """On a cluster of its own in the PostgreSQL pass, and on SQLite otherwise."""
    cluster = request.getfixturevalue("cluster") if connection.vendor == "postgresql" else None
    with contextlib.ExitStack() as stack:
        yield functools.partial(Run, stack, tmp_path, cluster, upstream)


def schedule(chance, store_faults, count):
    """Rounds of faults that strike together: every kind in turn, shuffled, some processes along with a store."""
    rounds = []
    while sum(map(len, rounds)) < count:
        dealt = [[fault] for fault in store_faults]
        for fault in PROCESS_FAULTS:
            if chance.random() < 0.4:
                chance.choice(dealt).insert(0, fault)  # Mended last, since a web process is ready only with its stores.
            else:
                dealt.append([fault])
        rounds += chance.sample(dealt, len(dealt))
    return rounds


@pytest.mark.timeout(3600)
def test_nothing_is_lost_or_doubled(start_run, pytestconfig):
    tasks, seed = pytestconfig.getoption("--chaos-tasks"), pytestconfig.getoption("--chaos-seed")
    run = start_run(tasks, seed, timeout_ms=2000)  # It sets how long a killed process's writes stay open.
    chance, started = random.Random(seed), time.monotonic()
    database_faults = ["restart_postgresql", "crash_postgresql"] if run.deployment.cluster else []
    rounds = schedule(chance, ["restart_redis", "empty_redis", *database_faults], max(1, tasks // TASKS_PER_FAULT))
    for number, faults in enumerate(rounds):
        share = len(range(number, tasks, len(rounds)))
        run.tenants.submit(share // 2, seconds=chance.uniform(0.1, 0.6)).result()
        submitted = run.tenants.submit(share - share // 2, seconds=1)
        run.wait_for_writes()  # The ledger has taken one that it has yet to answer.
        print(f"{time.monotonic() - started:4.0f} s: {', '.join(faults)}, with {run.undelivered()} tasks open")
        with contextlib.ExitStack() as broken:
            for fault in faults:
                broken.enter_context(getattr(run.deployment, fault)(chance))
            time.sleep(chance.uniform(0.1, 1.5))
        submitted.result()
        eventually(lambda: run.undelivered() < 600, PATIENCE)

    figures = run.finish() + Counter(f"faults: {fault}" for faults in rounds for fault in faults)
    figures.update({"refused deliveries": run.receiver.refused, "seconds": round(time.monotonic() - started)})
    print(*(f"{count:8,} {name}" for name, count in sorted(figures.items())), sep="\n")
    assert len(run.tenants.acknowledged) == tasks
    assert not run.deployment.tracebacks()
    # The run proves something only if it pressed on each promise.
    assert all(figures[name] for name in ("calls quota_exceeded", "repeated deliveries", "requeued: planned"))


def test_a_rolling_restart_loses_nothing(start_run):
    run, rolled = start_run(400, 1, timeout_ms=20_000), False

    def keep_submitting(_=None):
        if not rolled:
            run.tenants.submit(15, seconds=1).add_done_callback(keep_submitting)

    keep_submitting()
    run.wait_for_writes()
    try:
        run.deployment.roll()
    finally:
        rolled = True
    run.tenants.submit(10, seconds=0).result()

    figures = run.finish()
    assert not figures["calls outcome_unknown"]
    assert not figures["requeued: agent_lost"]
    assert not run.deployment.tracebacks()
