import asyncio

import pytest
from aiohttp import web
from django.core.exceptions import ValidationError
from standardwebhooks import Webhook

from dispatch import pushing, steps
from dispatch.models import Instance, Task
from dispatch.reporting import Hold, Progress
from registry.models import Agent
from tests.dispatch.conftest import fresh
from tests.support.waiting import eventually


@pytest.fixture
def pushed(api, tenant, upstream, worker):
    """Register an HTTP agent that answers POSTs with `answer`, and submit a task to it."""
    client = api(tenant)

    def start(answer, health=lambda: 405, **fields):
        url = upstream.on(
            "/", lambda request: answer(request) if request.method == "POST" else web.Response(status=health())
        )
        Agent.objects.create(name="pushed", skills=["work"], transport="http", address=url)
        return client.post("/api/v1/tasks", json={"skills": ["work"], "input": "hi", **fields}).json()["id"]

    start.client = client
    start.ended = lambda task_id: client.get(f"/api/v1/tasks/{task_id}?wait=30").json()
    start.posts = lambda: [seen for seen in upstream.seen if seen.method == "POST"]
    return start


async def open_stream(request, *chunks):
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    for chunk in chunks:
        await response.write(chunk)
    return response


def test_an_answer_at_once_to_a_signed_post(pushed, api):
    assert pushed.ended(pushed(lambda _: {"result": "ho"}))["result"] == "ho"
    (post,) = pushed.posts()
    secret = api(Agent.objects.get()).get("/api/v1/agent/secret").json()["secret"]
    assert Webhook(secret).verify(post.body, dict(post.headers))["input"] == "hi"


def test_a_streamed_answer(pushed):
    chunks = [b'event: output\r\ndata: {"te', b'xt": "h"}\r\n\r\n:\n\n', b'data: {"type": "complete", "result": 1}\n\n']
    task = pushed.ended(pushed(lambda request: open_stream(request, *chunks)))
    assert task["result"] == 1
    assert Task.objects.get().events.get(type="task.output").data == {"text": "h"}


def test_a_later_answer_through_the_lease(pushed, api):
    task_id = pushed(lambda _: web.Response(status=202))
    (post,) = eventually(pushed.posts)
    eventually(lambda: Task.objects.get().accepted)
    api(post.json["lease"]).post(f"/api/v1/tasks/{task_id}/complete", json={"result": "late"})
    assert pushed.ended(task_id)["result"] == "late"


@pytest.mark.parametrize(
    ("answer", "code", "attempts"),
    [
        (lambda _: web.Response(status=503, text="overloaded"), "agent_error", 2),
        (lambda _: web.Response(status=400, text="no"), "agent_error", 1),
        (lambda _: {"error": {"code": "refused", "message": "no"}}, "refused", 1),
        (lambda _: web.Response(text="ok"), "invalid_answer", 1),
        (open_stream, "agent_lost", 2),
    ],
)
def test_a_bad_answer_fails_the_task(pushed, answer, code, attempts):
    task = pushed.ended(pushed(answer, max_attempts=2))
    assert (task["state"], task["error"]["code"], len(pushed.posts())) == ("failed", code, attempts)


def test_cancel_closes_the_request(pushed):
    closed = []

    async def hang(request):
        try:
            await asyncio.Future()
        finally:
            closed.append(True)

    task_id = pushed(hang)
    eventually(pushed.posts)
    pushed.client.post(f"/api/v1/tasks/{task_id}/cancel")
    eventually(lambda: closed)


def test_an_unhealthy_agent_gets_nothing_until_it_recovers(pushed, settings):
    settings.REACH_HEARTBEAT_TIMEOUT_S = 6
    status = [503]
    task_id = pushed(lambda _: {"result": 1}, health=lambda: status[0])
    eventually(Instance.objects.filter(draining=True).exists)
    assert (Task.objects.get().state, pushed.posts()) == ("pending", [])
    status[0] = 200
    assert pushed.ended(task_id)["attempt"] == 1


@pytest.mark.parametrize(
    "fields",
    [
        {"transport": "http"},
        {"address": "http://127.0.0.1/"},
        {"transport": "http", "address": "http://127.0.0.1/", "secret": "short"},
    ],
)
def test_an_agent_that_could_never_be_reached_is_refused(fields):
    with pytest.raises(ValidationError):
        Agent(name="a", **fields).clean()


def test_an_agent_keeps_its_task_while_no_worker_probes_it_but_not_once_probes_fail(engine):
    agent = engine.agent(transport="http", address="http://127.0.0.1/")
    task = engine.submit()
    engine.claim(agent, Instance.ADDRESS)
    engine.wait(600)
    assert fresh(task).state == "running"
    steps.run_now(pushing.record_probes, [(agent, False)])
    engine.wait(1)
    assert fresh(task).state == "pending"


def test_an_agent_that_accepts_a_task_and_forgets_it_loses_it(engine):
    agent = engine.agent(transport="http", address="http://127.0.0.1/")
    task = engine.submit()
    (held,) = engine.claim(agent, Instance.ADDRESS)
    engine.report(held, Hold(None))
    for _ in range(3):
        engine.wait(3500)
        assert engine.report(held, Progress(message="at work")).state == "running"
    engine.wait(3601)
    assert "reported nothing for 3600 s" in fresh(task).attempts.get().error["message"]
    assert [again.attempt for again in engine.claim(agent, Instance.ADDRESS)] == [2]
