import asyncio
import json
import socket
import subprocess
import sys
import threading

import pytest

from dispatch.models import Task
from reach_sdk import (
    APIError,
    AsyncClient,
    BatchRefused,
    CallFailed,
    Client,
    ReachError,
    TaskFailed,
    Unreachable,
    WaitTimeout,
)
from registry import keys
from registry.models import Key
from tests.support.processes import ROOT

ODD_TEXT = "查订单 \u2028 \x85 \x00 \ud83d\n\ndata: 1"


def test_the_sdk_needs_nothing_of_the_server():
    code = "import sys, reach_sdk; print([m for m in ('django', 'reach_core', 'msgspec') if m in sys.modules])"
    found = subprocess.run([sys.executable, "-c", code], cwd=ROOT / "sdk", capture_output=True)
    assert found.stdout.strip() == b"[]"


def test_both_clients_have_the_same_methods():
    assert {name for name in dir(Client) if name[0] != "_"} == {name for name in dir(AsyncClient) if name[0] != "_"}


@pytest.mark.parametrize(
    ("url", "key", "named"),
    [(None, None, "REACH_KEY"), ("localhost:8000", "k", "http://"), (None, "“rk_abc”", "characters")],
)
def test_a_mistake_in_the_settings_is_named(monkeypatch, url, key, named):
    monkeypatch.delenv("REACH_KEY", raising=False)
    with pytest.raises(ReachError, match=named):
        Client(url, key)


def test_a_server_that_is_down_is_named():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        with Client(url, "key", retry_for=0.1) as client, pytest.raises(Unreachable, match=url):
            client.tools()


def test_submit_list_wait_and_cancel(client):
    task = client.submit("work", {"n": 1}, priority="high", session_id="s1")
    assert (task.input, task.priority, task.session_id, task.ended) == ({"n": 1}, "high", "s1", False)
    assert task.created_at.tzinfo
    with pytest.raises(WaitTimeout) as timeout:
        client.wait(task, timeout=0.05)
    assert client.cancel(timeout.value.id).state == "cancelled"
    with pytest.raises(TaskFailed, match="cancelled"):
        client.wait(task)
    assert client.wait(task.id, check=False).state == "cancelled"
    assert [each.id for each in client.tasks(state="cancelled")] == [task.id]


def test_refusals_carry_the_servers_code(client, server, outsider):
    with pytest.raises(APIError) as refusal:
        client.submit("juggle")
    assert (refusal.value.status, refusal.value.code) == (422, "no_agent")
    with Client(server, keys.issue(Key(tenant=outsider))) as stranger, pytest.raises(APIError, match="not_found"):
        next(stranger.events(client.submit("work").id))


def test_a_batch_of_any_size_keeps_its_order(client):
    tasks = client.submit_batch({"skills": "work", "input": n} for n in range(1005))
    assert [task.input for task in tasks] == list(range(1005))
    assert len({task.id for task in client.tasks(limit="400")}) == 1005


def test_a_partly_refused_batch_says_which(client):
    with pytest.raises(BatchRefused, match="index 1") as refusal:
        client.submit_batch([{"skills": ["work"]}, {"skills": ["juggle"]}])
    accepted, refused = refusal.value.results
    assert (client.get(accepted).id, refused.code) == (accepted.id, "no_agent")


def test_a_submission_whose_reply_is_lost_makes_one_task(relay, agent_row, tenant_key):
    with Client(relay.url, tenant_key) as client:
        relay.lose_reply_to += ["POST /api/v1/tasks ", "POST /api/v1/tasks/batch"]
        made = [client.submit("work"), *client.submit_batch([{"skills": "work"}] * 2)]
    assert len(relay.requests) == 4
    assert sorted(task.id for task in made) == sorted(map(str, Task.objects.values_list("id", flat=True)))


def test_a_write_whose_reply_is_lost_is_sent_upstream_once(relay, agent_key, tool, upstream):
    tool("pay", {"paid": True}, method="POST")
    relay.lose_reply_to.append("/call")
    with Client(relay.url, agent_key) as client:
        assert client.call("pay", {"amount": 5}).data == {"paid": True}
    assert (len(relay.requests), len(upstream.seen)) == (2, 1)


def test_events_resume_where_the_stream_broke(start, relay, tenant_key):
    cut = threading.Event()

    def speak(task):
        task.output(ODD_TEXT)
        cut.wait(30)
        task.output("two")

    start(speak)
    with Client(relay.url, tenant_key) as client:
        task, events = client.submit("work"), []
        for event in client.events(task):
            events.append(event)
            if event.type == "task.output" and not cut.is_set():
                relay.cut()
                cut.set()
        assert [event.seq for event in events] == list(range(1, len(events) + 1))
        assert [event.data["text"] for event in events if event.type == "task.output"] == [ODD_TEXT, "two"]
        assert sum("/events" in line for line in relay.requests) == 2
        assert list(client.events(task, after=len(events) - 1)) == events[-1:]
        assert list(client.events(task, after=len(events))) == []


def test_the_async_client_runs_more_tasks_than_it_has_connections(start, server, tenant_key):
    start(lambda task: task.input * 2)

    async def main():
        async with AsyncClient(server, tenant_key, max_connections=3) as client:
            return await asyncio.gather(*(client.run("work", n) for n in range(20)))

    assert asyncio.run(main()) == list(range(0, 40, 2))


def test_a_failed_call_raises_unless_told_not_to(caller, tool, upstream):
    tool("zone.get", {"errors": ["bad zone"]}, 400)
    with pytest.raises(CallFailed, match=r"zone\.get ended as upstream_error"):
        caller.call("zone.get")
    assert not caller.call("zone.get", check=False).ok
    assert len(upstream.seen) == 2


def test_a_background_call_is_awaited_later(caller, worker, tool):
    tool("report", {"done": True})
    assert caller.wait_call(caller.call("report", background=True).id).data == {"done": True}


def test_a_call_awaiting_approval_can_be_given_up_on(caller, tool, upstream):
    tool("refund", {}, method="POST", requires_approval=True)
    with pytest.raises(WaitTimeout, match="awaiting_approval"):
        caller.call("refund", timeout=0.05)
    assert upstream.seen == []


@pytest.mark.parametrize("words", [1, 60])
def test_pages_give_each_record_whole_and_once(caller, tool, upstream, words):
    rows = [{"id": n, "note": "lorem ipsum " * words} for n in range(600 // words * 2)]
    tool("rows", {"rows": rows}, trim={"max_tokens": 800})
    call = caller.call("rows")
    assert [row for page in caller.pages(call) for row in page["rows"]] == rows
    ids = caller.more(call, select="rows[].id")
    assert [n for page in caller.pages(ids) for n in page] == list(range(len(rows)))
    assert len(upstream.seen) == 1


def test_tools_are_listed_and_searched(caller, tool):
    tool("order.search", {}, description="Find a customer's orders.")
    tool("weather.today", {}, description="The forecast for a city.")
    assert {each.name for each in caller.tools()} == {"order.search", "weather.today"}
    assert [each.name for each in caller.search("city forecast", limit=1)] == ["weather.today"]


def test_a_models_calls_are_mapped_back_and_its_mistakes_explained(caller, tool):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    tool("order.search", list(range(5000)), request_schema=schema)

    def ask(name, arguments):
        return json.loads(caller.call_function(name, arguments))

    first = ask("order_search", '{"n": 1}')
    offset = first["trimmed"]["next_offset"]
    assert ask("reach_read_more", {"call_id": first["call_id"], "offset": offset})["data"][0] == offset
    assert ask("reach_read_more", {"call_id": "made-up"})["status"] == "not_found"
    assert ask("order_find", {})["status"] == "unknown_function"
    for wrong in ('{"n": ', "[1]", '{"n": NaN}', {"n": "many"}):
        assert ask("order_search", wrong)["status"] == "invalid_arguments"
