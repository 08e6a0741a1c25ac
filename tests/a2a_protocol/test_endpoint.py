"""The official client in front."""

import asyncio
import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from google.protobuf.json_format import MessageToDict, ParseDict

from notify.models import Delivery
from registry import keys
from registry.models import Agent, Key
from tests.support.waiting import eventually

pytest.importorskip("a2a")
from a2a import types
from a2a.client import ClientConfig, ClientFactory
from a2a.utils import errors


class Official:
    def __init__(self, url, tenant):
        self.url = url
        self.key = keys.issue(Key(tenant=tenant))

    def __call__(self, method, request, *, path="", heard=None, **config):
        async def call():
            async with httpx.AsyncClient(
                headers={"Authorization": f"Bearer {self.key}"}, timeout=60, verify=False
            ) as http:
                client = await ClientFactory(ClientConfig(httpx_client=http, **config)).create_from_url(self.url + path)
                answer = getattr(client, method)(request)
                if asyncio.iscoroutine(answer):
                    return (answer := await answer) and MessageToDict(answer)
                async for event in answer:
                    events.append(MessageToDict(event))
                return events

        events = [] if heard is None else heard
        return asyncio.run(call())

    def start(self, **fields):
        return self("send_message", message(**fields), streaming=False, polling=True)[0]["task"]["id"]


def message(parts=({"text": "查订单 7"},), configuration=None, **fields):
    sent = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": list(parts), **fields}
    return ParseDict({"message": sent, "configuration": configuration}, types.SendMessageRequest())


class Worker:
    def __init__(self, api, agent):
        self.api, self.client = api, api(agent)

    def claim(self):
        (self.task,) = self.client.post("/api/v1/agent/claim", json={"instance": "one", "wait": 20}).json()["tasks"]
        self.leased = self.api(self.task["lease"])
        return self.task

    def tell(self, what, **body):
        self.leased.post(f"/api/v1/tasks/{self.task['id']}/{what}", json=body).raise_for_status()


@pytest.fixture
def agent(api, tenant):
    return Worker(
        api, Agent.objects.create(name="orders", tenant=tenant, skills=["查订单"], description="Finds orders.")
    )


@pytest.fixture
def official(server, tenant):
    return Official(server, tenant)


@pytest.fixture
def background():
    with ThreadPoolExecutor() as pool:
        yield pool.submit


def test_sending_waits_for_the_result(official, agent, background):
    request = message([{"data": {"id": 7}}], contextId="chat-1", metadata={"priority": "high", "max_attempts": 2})
    sending = background(official, "send_message", request, streaming=False)
    task = agent.claim()
    assert (json.dumps(task["input"]), task["session_id"], task["max_attempts"]) == ('{"id": 7}', "chat-1", 2)
    agent.tell("complete", result={"state": "正常"})
    done = sending.result()[0]["task"]
    assert (done["status"]["state"], done["contextId"]) == ("TASK_STATE_COMPLETED", "chat-1")
    assert done["artifacts"][0]["parts"] == [{"data": {"state": "正常"}}]
    assert official("send_message", request) == [{"task": done}]
    read = official("get_task", types.GetTaskRequest(id=done["id"], history_length=1))
    assert read["history"][0]["parts"] == [{"data": {"id": 7}}]
    with pytest.raises(errors.TaskNotCancelableError):
        official("cancel_task", types.CancelTaskRequest(id=done["id"]))
    for method, late in (
        ("subscribe", types.SubscribeToTaskRequest(id=done["id"])),
        ("send_message", message(taskId=done["id"])),
    ):
        with pytest.raises(errors.UnsupportedOperationError):
            official(method, late)


def summary(event):
    ((kind, body),) = event.items()
    if kind == "artifactUpdate":
        return body["artifact"]["artifactId"], body["artifact"]["parts"][0]["text"], body.get("append", False)
    said = [part["text"] for part in body["status"].get("message", {}).get("parts", [])]
    return body["status"]["state"].removeprefix("TASK_STATE_"), *said


def test_a_stream_and_a_late_subscriber_get_all_the_output(official, agent, background):
    first, late = [], []
    streaming = background(official, "send_message", message(), heard=first)
    eventually(lambda: first)
    assert agent.claim()["input"] == "查订单 7"
    agent.tell("progress", message="Looking")
    agent.tell("output", text="It is ")
    subscribed = background(official, "subscribe", types.SubscribeToTaskRequest(id=agent.task["id"]), heard=late)
    eventually(lambda: late)
    agent.tell("output", text="fine")
    agent.tell("complete", result="It is fine")
    rest = [("output", "It is ", False), ("output", "fine", True), ("result", "It is fine", False), ("COMPLETED",)]
    assert list(map(summary, streaming.result())) == [("SUBMITTED",), ("WORKING",), ("WORKING", "Looking"), *rest]
    assert list(map(summary, subscribed.result())) == [("WORKING", "Looking"), *rest]


def test_tasks_are_listed_and_cancelled_only_by_their_tenant(official, agent, server, outsider):
    ids = [official.start(contextId=context) for context in "aab"]
    stranger = Official(server, outsider)
    for method, request in [
        ("get_task", types.GetTaskRequest(id=ids[0])),
        ("get_task", types.GetTaskRequest(id="no id")),
        ("cancel_task", types.CancelTaskRequest(id=ids[0])),
        ("subscribe", types.SubscribeToTaskRequest(id=ids[0])),
        ("create_task_push_notification_config", types.TaskPushNotificationConfig(task_id=ids[0], url=server)),
    ]:
        with pytest.raises(errors.TaskNotFoundError):
            stranger(method, request)
    assert "tasks" not in stranger("list_tasks", types.ListTasksRequest())
    assert official("cancel_task", types.CancelTaskRequest(id=ids[0]))["status"]["state"] == "TASK_STATE_CANCELED"

    def listed(**filters):
        page = official("list_tasks", types.ListTasksRequest(**filters))
        return [task["id"] for task in page["tasks"]], page.get("nextPageToken")

    first, token = listed(page_size=2)
    assert (first, listed(page_token=token)) == ([ids[0], ids[2]], ([ids[1]], None))
    assert listed(context_id="a", status="TASK_STATE_SUBMITTED") == ([ids[1]], None)


def test_only_a_key_reveals_skills(official, agent, api, tenant, outsider):
    Agent.objects.create(name="theirs", tenant=outsider, skills=["secret-plans"])
    Agent.objects.create(name="billing", tenant=tenant, skills=["refund"])
    public = api().get("/.well-known/agent-card.json").text
    assert not any(word in public for word in ("查订单", "refund", "secret-plans"))
    assert api().post("/a2a", json={}).status_code == 401
    skills = official("get_extended_agent_card", types.GetExtendedAgentCardRequest())["skills"]
    assert {skill["id"]: skill["description"] for skill in skills} == {"refund": "refund", "查订单": "Finds orders."}
    with pytest.raises(errors.InvalidParamsError, match="refund, 查订单"):
        official.start()
    with pytest.raises(errors.InvalidParamsError, match="secret-plans"):
        official.start(metadata={"skills": ["secret-plans"]})
    official("send_message", message(), path="/a2a/查订单", streaming=False, polling=True)
    assert agent.claim()["skills"] == ["查订单"]


def test_the_end_is_pushed_to_each_configuration(official, agent, upstream, worker):
    upstream.on("*", lambda request: {"echo": dict(request.headers)})
    given = {
        "url": f"{upstream.url}/first",
        "token": "the-token",
        "authentication": {"scheme": "Bearer", "credentials": "the-pass"},
    }
    task_id = official.start(configuration={"taskPushNotificationConfig": given})

    def add(name):
        config = types.TaskPushNotificationConfig(task_id=task_id, id=name, url=f"{upstream.url}/{name}")
        return official("create_task_push_notification_config", config)

    deleted = {"task_id": task_id, "id": "deleted"}
    assert add("deleted") == official(
        "get_task_push_notification_config", types.GetTaskPushNotificationConfigRequest(**deleted)
    )
    official("delete_task_push_notification_config", types.DeleteTaskPushNotificationConfigRequest(**deleted))
    listed = official(
        "list_task_push_notification_configs", types.ListTaskPushNotificationConfigsRequest(task_id=task_id)
    )
    assert [config["url"] for config in listed["configs"]] == [given["url"]]
    assert "the-" not in str(listed)
    agent.claim()
    agent.tell("fail", error="No such order")
    add("late")
    eventually(lambda: Delivery.objects.filter(state="delivered").count() == 2)
    seen = {request.path: request for request in upstream.seen}
    assert seen.keys() == {"/first", "/late"}
    headers = seen["/first"].headers
    assert (headers["Authorization"], headers["X-A2A-Notification-Token"]) == ("Bearer the-pass", "the-token")
    assert summary(MessageToDict(ParseDict(seen["/first"].json, types.StreamResponse()))) == ("FAILED", "No such order")
    assert not Delivery.objects.filter(attempts__response__contains="the-pass").exists()


def test_a_push_url_must_be_public(official, agent, upstream, settings):
    settings.REACH_WEBHOOK_ALLOW_NETWORKS = []
    with pytest.raises(errors.InvalidParamsError, match="not a public address"):
        official.start(configuration={"taskPushNotificationConfig": {"url": upstream.url}})
    assert "tasks" not in official("list_tasks", types.ListTasksRequest())


def rpc(method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})


@pytest.mark.parametrize(
    ("body", "version", "code"),
    [
        ("{", "1.0", -32700),
        ("[]", "1.0", -32600),
        (rpc("GetTasks"), "1.0", -32601),
        (rpc("GetTask", id="a"), "", -32009),
        (rpc("GetTask"), "1.0", -32602),
        (rpc("ListTasks", pageToken="?"), "1.0", -32602),
        (rpc("ListTasks", contextId="\0"), "1.0", -32602),
        (rpc("SendMessage", message={"messageId": "a", "parts": [{}]}), "1.0", -32602),
        (
            rpc("SendMessage", message={"messageId": "a", "parts": [{"text": ""}]}, metadata={"skills": 7}),
            "1.0",
            -32602,
        ),
    ],
)
def test_a_bad_request_gets_its_error_code(api, tenant, body, version, code):
    assert api(tenant).post("/a2a", content=body, headers={"A2A-Version": version}).json()["error"]["code"] == code
