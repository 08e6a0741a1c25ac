import asyncio
import dataclasses
import datetime
import functools
import queue
import sys
import threading

import pytest

from dispatch.models import Instance
from reach_sdk import Agent, APIError, Fail, Stopped
from tests.support.waiting import eventually


@dataclasses.dataclass
class Receipt:
    day: datetime.date


def texts(client, task, kind, field):
    return [event.data[field] for event in client.events(task) if event.type == kind]


def test_a_sync_handler_calls_tools_and_reports(start, client, tool):
    tool("clock", {"hour": 9})

    def handle(task):
        task.progress("looking")
        for piece in task.input:
            task.output(piece)
        return [task.call("clock").data, Receipt(datetime.date(2030, 1, 2)), task.tenant, task.attempt]

    start(handle)
    task = client.wait(client.submit("work", [str(n) for n in range(50)]))
    assert task.result == [{"hour": 9}, {"day": "2030-01-02"}, "acme", 1]
    assert texts(client, task, "task.progress", "message") == ["looking"]
    assert texts(client, task, "task.output", "text") == task.input


def test_reports_and_claims_share_requests(start, client, relay, agent_row):
    agent_row.max_concurrency = 100
    agent_row.save()

    async def double(task):
        return task.input * 2

    tasks = client.submit_batch({"skills": "work", "input": n} for n in range(300))
    start(double, relay.url)
    client.wait(tasks[-1])
    eventually(lambda: len(list(client.tasks(state="succeeded", limit="300"))) == 300)
    assert all(task.result == task.input * 2 for task in client.tasks(limit="300"))
    assert sum("heartbeat" not in line for line in relay.requests) < 100


def nested(depth):
    return functools.reduce(lambda inner, _: [inner], range(depth), [])


OUTCOMES = {
    "raises": (lambda: {}["order"], "handler_error", "KeyError: 'order'"),
    "exits": (lambda: sys.exit(3), "handler_error", "SystemExit: 3"),
    "stops iterating": (lambda: next(iter(())), "handler_error", "StopIteration"),
    "returns a set": (lambda: {1}, "invalid_result", "type set"),
    "returns NaN": (lambda: float("nan"), "invalid_result", "not JSON"),
    "nests too deeply": (lambda: nested(200), "invalid_result", "nested"),
    "returns too much": (lambda: "x" * 3_000_000, "invalid_result", "limit"),
}


@pytest.mark.parametrize("style", ["sync", "async"])
def test_a_handlers_fault_fails_its_task_clearly_and_no_other(start, client, settings, style):
    settings.REACH_MAX_BODY_BYTES = 2_000_000

    def handle(task):
        return OUTCOMES[task.input][0]() if task.input else "fine"

    async def handle_async(task):
        return handle(task)

    tasks = client.submit_batch({"skills": "work", "input": name} for each in OUTCOMES for name in (each, None))
    start(handle if style == "sync" else handle_async)
    for task in (client.wait(task, check=False, timeout=60) for task in tasks):
        if task.input:
            _, code, words = OUTCOMES[task.input]
            assert (task.state, task.attempt, task.error["code"]) == ("failed", 1, code)
            assert words in task.error["message"]
        else:
            assert task.result == "fine"


def test_a_retry_gets_the_checkpoint_the_writes_and_the_same_sub_task(start, client, tool, upstream):
    tool("pay", {"paid": True}, method="POST")
    children = []

    def handle(task):
        if task.parent_id:
            return children.append(task.id)
        paid = task.call("pay", {"amount": 5})
        task.run("work")
        if task.attempt == 1:
            task.save_checkpoint({"step": 2})
            raise Fail("The model is overloaded.", retry=True)
        return [task.checkpoint, [write["tool"] for write in task.writes], paid.replayed]

    start(handle)
    assert client.run("work", timeout=60) == [{"step": 2}, ["pay"], True]
    assert (len(upstream.seen), len(children)) == (1, 1)


def test_a_digest_wins_budget_back(start, client, tool):
    tool("rows", list(range(1000)))

    async def handle(task):
        call = await task.call("rows")
        assert task.tokens_left == 10_000 - call.tokens
        before = task.tokens_left
        return [[each["tool"] for each in await task.digest()], task.tokens_left > before]

    start(handle)
    assert client.run("work", token_budget=10_000) == [["rows"], True]


def test_parents_that_wait_do_not_starve_their_sub_tasks(start, client):
    def fibonacci(task):
        if task.input < 2:
            return task.input
        children = task.submit_batch({"skills": "work", "input": task.input - less} for less in (1, 2))
        return sum(task.wait(child).result for child in children)

    start(fibonacci, slots=1)
    assert client.run("work", 4, timeout=60) == 3


@pytest.mark.parametrize("style", ["sync", "async"])
def test_a_cancel_interrupts_the_handler(start, client, style):
    news = queue.Queue()

    def handle(task):
        news.put("started")
        with pytest.raises(Stopped):
            task.sleep(600)
        news.put(task.stopped)

    async def handle_async(task):
        news.put("started")
        with pytest.raises(asyncio.CancelledError):
            await asyncio.sleep(600)
        news.put(task.stopped)

    start(handle if style == "sync" else handle_async)
    task = client.submit("work")
    assert news.get(timeout=30) == "started"
    client.cancel(task)
    assert news.get(timeout=8) == "cancelled"  # Sooner than the next heartbeat would be.


def test_heartbeats_go_on_while_an_async_handler_blocks_its_loop(start, client, relay, settings):
    settings.REACH_HEARTBEAT_TIMEOUT_S = 1.5

    def beats():
        return sum("heartbeat" in line for line in relay.requests)

    async def block(task):
        before = beats()
        return eventually(lambda: beats() >= before + 2)

    start(block, relay.url)
    assert client.run("work", timeout=60) is True


def test_results_outlast_an_outage_and_lost_replies(start, client, relay):
    runs = []

    def handle(task):
        runs.append(task.attempt)
        relay.down = True
        relay.cut()
        relay.lose_reply_to.append('"type":"output"')
        task.output("once")
        threading.Timer(0.3, setattr, (relay, "down", False)).start()
        return "kept"

    start(handle, relay.url)
    task = client.wait(client.submit("work"), timeout=60)
    assert (task.result, runs, texts(client, task, "task.output", "text")) == ("kept", [1], ["once"])


def test_a_task_whose_claim_was_never_answered_still_gets_done(start, client, relay, settings):
    settings.REACH_HEARTBEAT_TIMEOUT_S = 1.5
    task = client.submit("work")
    relay.lose_reply_to.append("/agent/claim")
    start(lambda task: "done", relay.url)
    assert client.wait(task, timeout=60).result == "done"
    assert "task.requeued" in [event.type for event in client.events(task)]


def test_shutdown_finishes_what_it_holds_and_takes_no_more(start, client):
    started, go_on = threading.Event(), threading.Event()
    agent = start(lambda task: started.set() or go_on.wait(30), grace=30)
    held = client.submit("work")
    assert started.wait(30)
    agent.stop()
    eventually(lambda: Instance.objects.get().draining)
    later = client.submit("work")
    go_on.set()
    agent.thread.join(30)
    assert (client.get(held).result, client.get(later).attempt) == (True, 0)


def test_what_outlasts_the_grace_period_goes_to_another_instance(start, client):
    started = threading.Event()
    slow = start(lambda task: started.set() or task.sleep(600), grace=0)
    task = client.submit("work")
    assert started.wait(30)
    slow.stop()
    slow.thread.join(30)
    start(lambda task: "taken over")
    assert client.wait(task, timeout=20).result == "taken over"


def test_a_wrong_key_ends_the_agent_with_the_reason(server, tenant_key):
    for key, code in [("rk_made_up", "unauthenticated"), (tenant_key, "wrong_token")]:
        with pytest.raises(APIError, match=code):
            Agent(print, server, key).run()
