"""The promises, checked against what the API, the ledger and the receiver saw. Nothing here reads the database."""

import asyncio
import itertools
from collections import Counter
from datetime import datetime
from decimal import Decimal

import aiohttp

from tests.chaos.deployment import COST

FINAL = ("task.succeeded", "task.failed", "task.cancelled")
# For a write, `timeout` means that no connection was made in time.
NEVER_SENT = ("quota_exceeded", "rate_limited", "circuit_open", "unavailable", "timeout")
ENDINGS = {
    "succeed": {"succeeded"},
    "retry": {"succeeded"},
    "fail": {"failed"},
    "cancel": {"cancelled", "succeeded"},
}


async def _listed(session, url):
    results = []
    while url:
        async with session.get(url, raise_for_status=True) as reply:
            page = await reply.json()
        results += page["results"]
        url = page["next"]
    return results


async def _read(url, key):
    headers, connector = {"Authorization": f"Bearer {key}"}, aiohttp.TCPConnector(limit=16)
    async with aiohttp.ClientSession(headers=headers, connector=connector) as session:
        tasks = await _listed(session, f"{url}/api/v1/tasks?limit=1000")
        for at in range(0, len(tasks), 500):
            some = tasks[at : at + 500]
            reads = (_listed(session, f"{url}/api/v1/tasks/{task['id']}/events") for task in some)
            for task, events in zip(some, await asyncio.gather(*reads), strict=True):
                task["events"] = events
        return tasks, await _listed(session, f"{url}/api/v1/calls?limit=1000")


def audit(deployment, quotas, tenants, ledger, receiver):
    """Assert every promise, and return the run's figures."""
    figures = Counter()
    for tenant, key in deployment.keys.items():
        tasks, calls = asyncio.run(_read(deployment.url, key))
        acknowledged = {pk: plan for pk, (owner, plan) in tenants.acknowledged.items() if owner == tenant}
        assert {task["id"]: task["input"] for task in tasks} == acknowledged, "a task was lost, or made twice"
        writes = {key[1:]: receipts for key, receipts in ledger.receipts.items() if key[0] == tenant}
        assert not {key: receipts for key, receipts in writes.items() if len(receipts) > 1}, "a write was sent twice"
        for task in tasks:
            _check_ending(task, tenants.followed.get(task["id"]))
            _check_delivery(task, receiver.taken[task["id"]])
            _check_writes(task, writes)
            figures.update([f"tasks {task['state']}", *_setbacks(task)])
            figures["events"] += len(task["events"])
            figures["repeated deliveries"] += len(receiver.taken[task["id"]]) - 1
        statuses = Counter(call["status"] for call in calls)
        assert not statuses["pending"], "a call never ended"
        assert statuses["ok"] + statuses["outcome_unknown"] >= len(writes), "a write is missing from the history"
        figures.update({f"calls {status}": count for status, count in statuses.items()})
        figures["writes"] += len(writes)
        figures[f"{tenant}: writes"], figures[f"{tenant}: most running"] = len(writes), _most_running(tasks)
        assert COST * len(writes) <= Decimal(str(quotas[tenant]["cost_per_month"])), "the cost quota was overrun"
        assert _most_running(tasks) <= quotas[tenant]["max_running_tasks"], "the limit of running tasks was overrun"
    return figures


def _check_ending(task, followed):
    events, plan = task["events"], task["input"]
    assert [event["seq"] for event in events] == list(range(1, task["last_seq"] + 1)), task
    assert [event for event in events if event["type"] in FINAL] == events[-1:], task
    assert events[-1]["type"] == f"task.{task['state']}", task
    assert task["state"] in ENDINGS[plan["ending"]], task
    if task["state"] == "failed":
        assert task["error"]["code"] == "planned", task
    if task["state"] == "succeeded":
        assert task["result"]["attempt"] == task["attempt"], task
    if followed:
        streamed = [(event.seq, event.type, event.data) for event in followed.result(60)]
        assert streamed == [(event["seq"], event["type"], event["data"]) for event in events], task


def _check_delivery(task, taken):
    assert len({message_id for message_id, _ in taken}) == 1, (task, taken)
    for _, message in taken:
        assert message["type"] == f"task.{task['state']}", (task, message)
        assert (message["data"]["result"], message["data"]["error"]) == (task["result"], task["error"]), (task, message)


def _check_writes(task, writes):
    """What the agent was told of each write is what happened."""
    for step, told in enumerate(task["result"]["writes"] if task["result"] else ()):
        if told["status"] != "outcome_unknown":
            assert told["status"] in ("ok", *NEVER_SENT), task
            made = writes.get((task["input"]["n"], step), [])
            assert made == ([told["receipt"]] if told["status"] == "ok" else []), task


def _setbacks(task):
    return [f"requeued: {e['data']['error']['code']}" for e in task["events"] if e["type"] == "task.requeued"]


def _most_running(tasks):
    changes = []
    for task in tasks:
        running = False
        for event in task["events"]:
            if event["type"] == "task.started" or (running and event["type"] in ("task.requeued", *FINAL)):
                assert running != (event["type"] == "task.started"), f"two attempts overlap: {task}"
                running = not running
                changes.append((datetime.fromisoformat(event["created_at"]), 1 if running else -1))
    return max(itertools.accumulate(change for _, change in sorted(changes)))
