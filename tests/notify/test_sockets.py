import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from notify.models import InboxMessage
from reach_core import db as database
from registry import keys
from registry.models import Agent, Key
from tests.notify.helpers import claimed, ended_task, ended_tasks, running_task


@pytest.fixture
def socket(server):
    with contextlib.ExitStack() as stack:

        def open_socket(path, key=None, origin=None):
            headers = {"Authorization": f"Bearer {key}"} if key else {}
            url = server.replace("http", "ws") + path
            return stack.enter_context(connect(url, additional_headers=headers, origin=origin, proxy=None))

        yield open_socket


@pytest.fixture
def token(api, tenant):
    client = api(tenant)
    return lambda **asked: client.post("/api/v1/socket-tokens", json=asked).json()["token"]


def frames(socket, count):
    return [json.loads(socket.recv(20)) for _ in range(count)]


def refusal(socket, *args, **kwargs):
    with pytest.raises(InvalidStatus) as raised:
        socket(*args, **kwargs)
    return raised.value.response.status_code, json.loads(raised.value.response.body)["error"]["code"]


def test_task_events_arrive_in_order_and_resume_from_a_number(socket, api, tenant, token, worker):
    key, agent = keys.issue(Key(tenant=tenant)), Agent.objects.create(name="a", skills=["s"])
    pk = api(key).post("/api/v1/tasks", json={"skills": ["s"], "user_id": "u1"}).json()["id"]
    live = socket(f"/ws/tasks/{pk}", key)
    assert frames(live, 1)[0]["type"] == "task.created"
    _, lease = claimed(api, agent)
    lease.post(f"/api/v1/tasks/{pk}/output", json={"text": "hello"})
    assert [frame["type"] for frame in frames(live, 3)] == ["task.dispatched", "task.started", "task.output"]
    lease.post(f"/api/v1/tasks/{pk}/complete", json={"result": 7})
    [final] = map(json.loads, live)
    assert (final["seq"], final["data"], live.close_code) == (5, {"result": 7}, 1000)
    for browser in (token(user_id="u1"), token(task_id=pk)):
        resumed = list(map(json.loads, socket(f"/ws/tasks/{pk}?after=2&token={browser}")))
        assert [(frame["seq"], frame["data"]) for frame in resumed] == [
            (3, {}),
            (4, {"text": "hello"}),
            (5, {"result": 7}),
        ]


def test_results_stay_unread_until_acknowledged(socket, tenant, outsider, token):
    path = f"/ws/inbox?token={token(user_id='u1')}"
    ended_task(tenant, user_id="u2")
    ended_task(outsider, user_id="u1")
    first = ended_task(tenant, user_id="u1", input="private")
    ended_task(tenant, user_id="u1", parent=first)
    ended_task(tenant, "task.failed", user_id="u1")
    for _ in range(2):
        reader = socket(path)
        standing, one, two = frames(reader, 3)
        assert standing == {"type": "inbox", "last_seq": 2, "read_seq": 0, "unread": 2}
        assert (one["seq"], one["data"]["id"], two["seq"], two["type"]) == (1, str(first.pk), 2, "task.failed")
    assert "private" not in str(one)
    reader.send('{"ack": "x"}')
    assert frames(reader, 1)[0]["error"]["code"] == "invalid_request"
    reader.send('{"ack": 1}')
    assert frames(reader, 1)[0]["unread"] == 1
    assert frames(socket(path), 2)[1] == two
    assert frames(socket(f"{path}&after=0"), 2)[1] == one
    reader.send('{"ack": 99}')
    assert frames(reader, 1)[0]["read_seq"] == 2
    ended_task(tenant, user_id="u1")
    assert frames(reader, 1)[0]["seq"] == 3


def test_concurrent_results_are_numbered_without_gaps(socket, tenant, token):
    reader = socket(f"/ws/inbox?token={token(user_id='u1')}")
    frames(reader, 1)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: database.released(ended_tasks, tenant, 30, user_id="u1"), range(8)))
    assert [frame["seq"] for frame in frames(reader, 240)] == list(range(1, 241))
    InboxMessage.objects.filter(seq__lt=240).delete()
    assert frames(socket(f"/ws/inbox?token={token(user_id='u1')}"), 2)[1]["seq"] == 240


def test_each_token_opens_only_what_it_was_made_for(socket, api, tenant, outsider, token):
    task, key = running_task(tenant, user_id="u1"), keys.issue(Key(tenant=tenant))
    path = f"/ws/tasks/{task.pk}"
    assert refusal(socket, path) == (401, "unauthenticated")
    assert refusal(socket, f"{path}?token={key}") == (401, "unauthenticated")
    assert refusal(socket, f"{path}?token={token(user_id='u1')}x") == (401, "unauthenticated")
    assert refusal(socket, path, keys.issue(Key(tenant=outsider))) == (404, "not_found")
    assert refusal(socket, f"{path}?token={token(user_id='u2')}") == (404, "not_found")
    other = token(task_id=str(running_task(tenant).pk))
    assert refusal(socket, f"/ws/tasks/{running_task(tenant).pk}?token={other}") == (404, "not_found")
    assert refusal(socket, f"/ws/inbox?token={other}") == (403, "wrong_token")
    assert refusal(socket, "/ws/tasks/7", key) == (400, "invalid_request")
    assert refusal(socket, f"{path}?after=-1", key) == (400, "invalid_request")
    assert api(token(user_id="u1")).get(f"/api/v1/tasks/{task.pk}").status_code == 401
    assert api(outsider).post("/api/v1/socket-tokens", json={"task_id": str(task.pk)}).status_code == 404
    assert api(tenant).post("/api/v1/socket-tokens", json={}).status_code == 400


def test_origin_must_be_the_tokens_or_the_operators(socket, token, settings):
    settings.REACH_SOCKET_ORIGINS = ["https://portal.test"]
    path = f"/ws/inbox?token={token(user_id='u1', origins=['https://Shop.test:443/'])}"
    for origin in ("https://shop.test", "https://portal.test", settings.REACH_PUBLIC_URL):
        assert frames(socket(path, origin=origin), 1)[0]["unread"] == 0
    for origin in ("https://shop.test.else.test", "http://shop.test", "null"):
        assert refusal(socket, path, origin=origin) == (403, "origin_refused")


def test_socket_closes_when_its_token_expires(socket, token):
    path = f"/ws/inbox?token={token(user_id='u1', expires_in=2)}"
    reader = socket(path)
    assert frames(reader, 2)[1]["error"]["code"] == "token_expired"
    with pytest.raises(ConnectionClosed):
        reader.recv(20)
    assert reader.close_code == 4401 and refusal(socket, path) == (401, "token_expired")


def test_socket_closes_when_its_tenant_is_disabled(socket, tenant, token):
    reader = socket(f"/ws/inbox?token={token(user_id='u1')}")
    frames(reader, 1)
    tenant.enabled = False
    tenant.save()
    ended_task(tenant, user_id="u1")
    assert frames(reader, 1)[0]["error"]["code"] == "tenant_disabled"
