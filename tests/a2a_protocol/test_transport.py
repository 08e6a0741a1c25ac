"""A real agent, built with the official SDK, behind."""

import asyncio
import sys

import pytest

from dispatch.models import Task
from reach_core import outbound, runtime
from reach_site.a2a import transport
from registry.models import Agent
from tests.support.asgi import Served
from tests.support.waiting import eventually

pytest.importorskip("a2a")
import grpc
from a2a import helpers, types
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler, GrpcHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import a2a_pb2_grpc
from starlette.applications import Starlette


class Remote(AgentExecutor):
    def __init__(self, binding, streaming=True):
        self.binding, self.streaming = binding, streaming
        self.contexts, self.cancelled, self.held = [], [], True
        self.served = Served(self._build)

    async def _build(self, url):
        self.loop, self.grpc = asyncio.get_running_loop(), grpc.aio.server()
        target = f"127.0.0.1:{self.grpc.add_insecure_port('127.0.0.1:0')}"
        interface = types.AgentInterface(
            url=target if self.binding == "GRPC" else f"{url}/rpc",
            protocol_binding=self.binding,
            protocol_version="1.0",
        )
        card = types.AgentCard(
            name="remote", supported_interfaces=[interface], capabilities={"streaming": self.streaming}
        )
        handler = DefaultRequestHandler(self, InMemoryTaskStore(), card)
        a2a_pb2_grpc.add_A2AServiceServicer_to_server(GrpcHandler(handler), self.grpc)
        await self.grpc.start()
        routes = [*create_jsonrpc_routes(handler, "/rpc"), *create_rest_routes(handler, path_prefix="/rpc")]
        return Starlette(routes=[*create_agent_card_routes(card), *routes])

    def stop(self):
        asyncio.run_coroutine_threadsafe(self.grpc.stop(0), self.loop).result()
        self.served.stop()

    async def execute(self, context, event_queue):
        self.contexts.append(context)
        asked = context.get_user_input()
        if asked == "greet":
            return await event_queue.enqueue_event(helpers.new_text_message("hello"))
        await event_queue.enqueue_event(helpers.new_task_from_user_message(context.message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        await task.start_work(helpers.new_text_message("Looking"))
        while asked == "wait" and self.held:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        if asked == "fail":
            return await task.failed(helpers.new_text_message("Bad key agent-token"))
        if asked == "ask":
            return await task.requires_input(helpers.new_text_message("Which order?"))
        if not asked:
            await task.add_artifact(list(context.message.parts))
        for at, piece in enumerate(["订单 ", "正常"] if asked else []):
            await task.add_artifact([types.Part(text=piece)], artifact_id="answer", append=at > 0)
        return await task.complete()

    async def cancel(self, context, event_queue):
        self.cancelled.append(context.task_id)
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


@pytest.fixture(
    params=[("JSONRPC", True), ("GRPC", True), ("HTTP+JSON", False)], ids=["json-rpc", "grpc", "rest, polled"]
)
def remote(request, db):
    remote = Remote(*request.param)
    Agent.objects.create(name="remote", transport="a2a", address=remote.served.url, secret="agent-token")
    yield remote
    remote.stop()


def submit(client, given, wait=30, **fields):
    return client.post(f"/api/v1/tasks?wait={wait}", json={"input": given, **fields}).json()


def events(client, task, kind):
    listed = client.get(f"/api/v1/tasks/{task['id']}/events").json()["results"]
    return [event["data"] for event in listed if event["type"] == f"task.{kind}"]


def test_each_way_of_answering_ends_the_task(remote, worker, api, tenant, outsider):
    client = api(tenant)
    task = submit(client, "find", session_id="chat")
    assert (task["state"], task["result"]) == ("succeeded", "订单 正常")
    if remote.streaming:
        assert events(client, task, "progress") == [{"message": "Looking"}]
        assert events(client, task, "output") == [{"text": "订单 "}, {"text": "正常"}]
    if remote.binding == "JSONRPC":
        assert remote.contexts[0].call_context.state["headers"]["authorization"] == "Bearer agent-token"
    assert submit(api(outsider), "greet", session_id="chat")["result"] == "hello"
    assert remote.contexts[0].context_id != remote.contexts[1].context_id
    assert repr(submit(client, {"id": 7})["result"]) == "{'id': 7}"
    assert submit(client, "fail")["error"]["message"] == "Bad key [redacted]"
    asked = submit(client, "ask")["error"]
    assert (asked["code"], asked["message"]) == ("input_required", "Which order?")

    waiting = submit(client, "wait", 0)
    eventually(lambda: events(client, waiting, "progress"))
    client.post(f"/api/v1/tasks/{waiting['id']}/cancel")
    eventually(lambda: remote.contexts[-1].task_id in remote.cancelled)


@pytest.mark.parametrize("remote", [("JSONRPC", True), ("GRPC", True)], indirect=True, ids=["json-rpc", "grpc"])
def test_a_silent_stream_and_a_second_attempt_do_not_send_the_task_again(remote, worker, api, tenant, settings):
    settings.REACH_STREAM_SILENCE_S = 0.05
    client = api(tenant)
    task = submit(client, "wait", 0)
    eventually(lambda: events(client, task, "progress"))
    lease = remote.contexts[0].metadata["agent_reach"]["lease"]
    api(lease).post(f"/api/v1/tasks/{task['id']}/fail", json={"retry": True}).raise_for_status()
    eventually(lambda: len(events(client, task, "progress")) == 2)
    remote.held = False
    done = eventually(Task.objects.filter(finished_at__isnull=False).first)
    assert (done.result, done.attempt, len(remote.contexts)) == ("订单 正常", 2, 1)


@pytest.mark.parametrize("card", [b"<html>", [], {"name": "no interfaces"}])
def test_an_agent_with_a_bad_card_fails_its_probe(db, upstream, card):
    upstream.on("*", card)
    assert not runtime.run(transport.probe(Agent(pk=1, name="odd", address=upstream.url)))


def test_a_missing_extra_is_named(db, monkeypatch):
    monkeypatch.setitem(sys.modules, "reach_site.a2a.relay", None)
    with pytest.raises(outbound.OutboundError, match="`a2a` extra"):
        runtime.run(transport.probe(Agent(name="remote")))
