import asyncio
import gzip
import socket

import pytest
from aiohttp import web

from dispatch.models import Task
from gateway import history, stats
from gateway.models import Call, RefusedValue
from reach_core import runtime
from registry.models import Agent, Credential, Tool
from tests.gateway.calling import call, lease_for, running_task
from tests.support.waiting import eventually


def test_call_is_repaired_authenticated_and_recorded(api, caller, tenant, make_tool, upstream):
    Credential.objects.create(name="c", tenant=tenant, secret="s3cret-token")
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    make_tool(lambda request: {"echo": request.headers["Authorization"]}, credential="c", request_schema=schema)
    reply = call(api(caller), {"n": "5"}, session_id="s1").json()
    assert list(reply)[:10] == "id status data error repairs warnings trimmed tokens duration_ms replayed".split()
    assert (reply["status"], len(reply["repairs"])) == ("ok", 1)
    assert "s3cret-token" not in str(reply)
    assert (upstream.seen[0].target, upstream.seen[0].headers["Authorization"]) == ("/t?n=5", "Bearer s3cret-token")
    assert api(tenant).get(f"/api/v1/calls/{reply['id']}").json() == reply
    (record,) = api(tenant).get("/api/v1/calls?session_id=s1").json()["results"]
    assert (record["tool"], record["arguments"], record["tokens"]) == ("t", {"n": "5"}, reply["tokens"])
    assert record["trace_id"] in upstream.seen[0].headers["traceparent"]


def test_calls_are_hidden_from_other_tenants_and_agents(api, caller, tenant, outsider, make_tool):
    make_tool({})
    path = f"/api/v1/calls/{call(api(caller)).json()['id']}"
    for stranger in (outsider, Agent.objects.create(name="other", tenant=tenant)):
        assert api(stranger).get(path).status_code == api(stranger).get(f"{path}/data").status_code == 404
        assert api(stranger).get("/api/v1/calls").json()["results"] == []


def test_refusals_are_calls_too(api, tenant, outsider, make_tool, upstream):
    client = api(Agent.objects.create(name="a", tenant=tenant, tools=["order.*"]))
    tool = make_tool({}, "order.find", request_schema={"type": "object", "properties": {"state": {"enum": ["open"]}}})
    make_tool({}, "order.secret", tenant=outsider)
    make_tool({}, "billing")
    refused = [call(client, name=name) for name in ("billing", "order.secret", "order.fnid", "order.%00")]
    assert [(reply.status_code, reply.json()["status"]) for reply in refused] == [(403, "denied")] * 4
    assert "Did you mean `order.find`" in refused[2].json()["error"]["message"]
    assert [call(client, {"state": "live"}, "order.find").status_code for _ in range(2)] == [422, 422]
    assert upstream.seen == []
    eventually(lambda: Call.objects.count() == 6 and RefusedValue.objects.filter(tool=tool, count=2).exists())


def test_upstream_error_shows_status_and_reason(api, caller, make_tool):
    make_tool({"errors": [{"message": "bad zone"}]}, status=400, trim={"keep": ["id"]})
    reply = call(api(caller))
    assert reply.status_code == 502
    assert reply.json()["error"]["details"] == {"status": 400, "body": {"errors": [{"message": "bad zone"}]}}
    assert "bad zone" in reply.json()["error"]["message"]


@pytest.mark.parametrize(("method", "status", "sent"), [("GET", 503, 3), ("GET", 404, 1), ("POST", 503, 1)])
def test_only_idempotent_calls_are_retried(api, caller, make_tool, upstream, method, status, sent):
    make_tool({}, status=status, method=method)
    assert call(api(caller)).json()["status"] == "upstream_error"
    assert len(upstream.seen) == sent


def test_retry_after_past_the_deadline_is_passed_on(api, caller, make_tool, upstream):
    make_tool({}, status=429, reply_headers={"Retry-After": "120"})
    assert call(api(caller)).headers["Retry-After"] == "120"
    assert len(upstream.seen) == 1


async def drip(request):
    response = web.StreamResponse()
    await response.prepare(request)
    while True:
        await response.write(b" ")
        await asyncio.sleep(0.05)


@pytest.mark.parametrize(("method", "status"), [("GET", "timeout"), ("POST", "outcome_unknown")])
def test_dripping_upstream_meets_the_deadline(api, caller, make_tool, upstream, method, status):
    tool = make_tool(drip, method=method, timeout_ms=700)
    reply = call(api(caller))
    assert (reply.status_code, reply.json()["status"], len(upstream.seen)) == (504, status, 1)
    found = eventually(lambda: stats.percentiles(stats.minutes(tool.created_at, tool.pk)))
    assert found[50] == found[99] >= 690


def test_write_that_never_left_is_retried_and_frees_its_key(api, caller, upstream):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        tool = Tool.objects.create(name="t", method="POST", endpoint=f"http://127.0.0.1:{closed.getsockname()[1]}/")
        assert call(api(caller), key="k").json()["error"]["code"] == "unreachable"
    assert Call.objects.get().tries == 3
    tool.endpoint = upstream.on("/", {})
    tool.save()
    assert call(api(caller), key="k").json()["status"] == "ok"


def test_bomb_and_cut_off_json_are_errors(api, caller, make_tool):
    make_tool(gzip.compress(bytes(30_000_000)), reply_headers={"Content-Encoding": "gzip"})
    make_tool(b'{"rows": [1, 2', "cut")
    assert call(api(caller)).json()["error"]["code"] == "reply_too_large"
    assert call(api(caller), name="cut").json()["status"] == "upstream_error"


def test_redirect_is_followed_only_within_the_origin(api, caller, tenant, make_tool, upstream):
    Credential.objects.create(name="c", tenant=tenant, secret="s3cret-token")
    landing = upstream.on("/landing", {"here": True})
    make_tool({}, status=302, reply_headers={"Location": "/landing"}, credential="c")
    make_tool({}, "away", 302, {"Location": landing.replace("127.0.0.1", "localhost")}, credential="c")
    assert call(api(caller)).json()["data"] == {"here": True}
    assert call(api(caller), name="away").json()["error"]["code"] == "redirected"
    assert [seen.path for seen in upstream.seen] == ["/t", "/landing", "/away"]


def test_replies_draw_on_the_budget_and_a_digest_wins_it_back(api, caller, make_tool):
    make_tool([{"id": number, "state": "open"} for number in range(5000)])
    task = running_task(caller, token_budget=2000)
    client = api(lease_for(task, caller))
    first, second = call(client).json(), call(client).json()
    assert 500 >= first["tokens"] > second["tokens"]
    page = client.get(f"/api/v1/calls/{first['id']}/data?select=[4999].id").json()
    assert page["data"] == 4999
    assert Task.objects.get().tokens_used == first["tokens"] + second["tokens"] + page["tokens"]
    Task.objects.update(tokens_used=2000)
    assert call(client).json()["status"] == "budget_exceeded"
    digest = client.post(f"/api/v1/tasks/{task.pk}/digest").json()
    assert [made["status"] for made in digest["calls"]] == ["ok", "ok", "budget_exceeded"]
    assert digest["tokens_left"] == 2000 - digest["tokens"]
    assert call(client).json()["status"] == "ok"


def test_any_string_is_recorded(api, caller, make_tool):
    make_tool(b'{"a": "\\u0000\\ud800"}', method="POST")
    reply = api(caller).post("/api/v1/tools/t/call", content=b'{"arguments": {"\\u0000": "\\ud800"}}').json()
    runtime.run(history.flush())
    assert reply["data"] == Call.objects.get().data == {"a": "\x00\ud800"}


def test_a_long_reply_is_recorded_as_it_was_shown(api, caller, make_tool):
    make_tool([{"id": number, "title": f"工单 {number}"} for number in range(100)])
    reply = call(api(caller)).json()
    assert len(reply["data"]) == 100
    assert api(caller).get(f"/api/v1/calls/{reply['id']}").json() == reply
