"""A task's whole way through real `reach up` processes, on good days and bad."""

import json
import signal

from standardwebhooks import Webhook
from websockets.sync.client import connect

from reach_core import jsonio, tokens
from reach_sdk import Client
from tests.end_to_end.programs import WEBHOOK_SECRET, register, start_agent
from tests.support.waiting import eventually

CALL_AND_RETURN = """
    def handle(task):
        task.progress("calling")
        return task.call("the.tool", task.input).data
"""


def delivered(upstream, task):
    """The task's webhook, as the reference library verifies it."""

    def verified():
        hooks = (seen for seen in upstream.seen if seen.path == "/hook")
        messages = (Webhook(WEBHOOK_SECRET).verify(hook.body, dict(hook.headers)) for hook in hooks)
        return next((message for message in messages if message["data"]["id"] == task.id), None)

    return eventually(verified, 90)


def test_a_large_reply_is_trimmed_and_the_result_delivered(installation, upstream, corpus):
    issues = (corpus / "responses/github-issues.json").read_bytes()
    installation.up()
    tenant_key, agent_key = register(
        installation, upstream, {"name": "the.tool", "endpoint": upstream.on("/i", issues)}
    )
    with Client(installation.url, tenant_key) as client:
        task = client.submit("work", {})
        address = f"{installation.url.replace('http', 'ws')}/ws/tasks/{task.id}"
        with connect(address, additional_headers={"Authorization": f"Bearer {tenant_key}"}) as socket:
            agent = start_agent(installation, agent_key, CALL_AND_RETURN)
            events = [json.loads(socket.recv(60))]
            while events[-1]["type"] not in ("task.succeeded", "task.failed"):
                events.append(json.loads(socket.recv(60)))
        task = client.wait(task)

    assert tokens.count(issues) > 40_000
    assert 1800 < tokens.count(jsonio.dumps(task.result)) <= 3000
    assert task.result[0]["id"] == json.loads(issues)[0]["id"]
    assert [event["seq"] for event in events] == list(range(1, task.last_seq + 1))
    steps = ["task.created", "task.dispatched", "task.started", "task.progress", "task.succeeded"]
    assert [event["type"] for event in events] == steps
    message = delivered(upstream, task)
    assert (message["type"], message["data"]["result"]) == ("task.succeeded", task.result)
    assert agent.stop(signal.SIGINT) == 0
    assert agent.output == ""


def test_a_task_survives_sigkill_of_everything_right_after_its_202(installation, upstream):
    installation.env["REACH_HEARTBEAT_TIMEOUT_S"] = "3"
    up = installation.up()
    tool = {"name": "the.tool", "endpoint": upstream.on("/clock", {"hour": 9})}
    tenant_key, agent_key = register(installation, upstream, tool)
    reply = installation.api(tenant_key).post("/api/v1/tasks", json={"skills": ["work"], "input": {}})
    up.kill()
    assert reply.status_code == 202

    installation.up()
    start_agent(installation, agent_key, CALL_AND_RETURN)
    with Client(installation.url, tenant_key) as client:
        task = client.wait(reply.json()["id"], timeout=90)
    assert task.result == delivered(upstream, task)["data"]["result"] == {"hour": 9}


def test_a_result_finished_while_the_server_is_dead_is_kept(installation, upstream, tmp_path):
    go_on = tmp_path / "go-on"
    up = installation.up()
    tenant_key, agent_key = register(installation, upstream, {"name": "the.tool", "endpoint": upstream.url})
    source = """
        import os, time
        def handle(task):
            print("started", flush=True)
            while not os.path.exists(task.input):
                time.sleep(0.01)
            print("finished", flush=True)
            return "kept"
    """
    agent = start_agent(installation, agent_key, source)
    with Client(installation.url, tenant_key) as client:
        task = client.submit("work", str(go_on))
        agent.wait_for("started")
        up.kill()
        go_on.touch()
        agent.wait_for("finished")
        installation.up()
        task = client.wait(task, timeout=90)
    assert (task.result, task.attempt, agent.output.count("started")) == ("kept", 1, 1)


def test_an_agent_killed_after_its_post_is_replaced_and_the_post_is_not_repeated(installation, upstream):
    installation.env["REACH_HEARTBEAT_TIMEOUT_S"] = "3"
    installation.up()
    tool = {"name": "the.tool", "method": "POST", "endpoint": upstream.on("/refunds", {"refund": "R-1"})}
    tenant_key, agent_key = register(installation, upstream, tool)
    source = """
        def handle(task):
            call = task.call("the.tool", {"amount": 40})
            if task.attempt == 1:
                print("posted", flush=True)
                task.sleep(600)
            return {"data": call.data, "replayed": call.replayed, "writes": [w["arguments"] for w in task.writes]}
    """
    first = start_agent(installation, agent_key, source)
    with Client(installation.url, tenant_key) as client:
        task = client.submit("work")
        first.wait_for("posted")
        first.kill()
        start_agent(installation, agent_key, source)
        task = client.wait(task, timeout=90)
    assert task.result == {"data": {"refund": "R-1"}, "replayed": True, "writes": [{"amount": 40}]}
    assert [seen.method for seen in upstream.seen if seen.path == "/refunds"] == ["POST"]
