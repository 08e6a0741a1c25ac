import gc
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from aiohttp import web

from gateway import replies
from gateway.mcp_upstream import results
from gateway.mcp_upstream.wire import Answer
from gateway.models import Call
from reach_core import outbound
from registry import cache
from registry.models import Credential, Tool
from tests.gateway.calling import call
from tests.support.waiting import eventually

SECRET = "s3cret-token"


@pytest.mark.parametrize(
    ("module", "step", "status"), [(outbound.bodies, "read", "outcome_unknown"), (replies, "present", "upstream_error")]
)
def test_fault_in_the_gateway_ends_a_write_that_was_sent(
    api, caller, tenant, make_tool, upstream, monkeypatch, caplog, module, step, status
):
    def fail(*unused, **options):
        raise RuntimeError(SECRET)

    Credential.objects.create(name="c", tenant=tenant, secret=SECRET)
    make_tool({}, method="POST", credential="c")
    monkeypatch.setattr(module, step, fail)
    first, again = (call(api(caller), key="k").json() for _ in range(2))
    assert (first["status"], again["status"], again["replayed"], len(upstream.seen)) == (status, status, True, 1)
    assert Call.objects.get().due_at is None
    assert "RuntimeError" in caplog.text and SECRET not in caplog.text


def test_write_that_a_proxy_gave_up_on_is_said_to_be_in_doubt(api, caller, make_tool):
    make_tool({}, status=504, method="POST")
    assert "may have taken effect" in call(api(caller)).json()["error"]["message"]


@pytest.mark.parametrize(("charset", "secret"), [("utf-16", SECRET), ("gbk", "口令很长很长-1")])
def test_secret_echoed_in_another_charset_is_removed(api, caller, tenant, make_tool, charset, secret):
    Credential.objects.create(name="c", tenant=tenant, type="basic", username="shop", secret=secret)
    body = f'{{"密码": "{secret}"}}'.encode(charset)
    make_tool(body, credential="c", reply_headers={"Content-Type": f"application/json; charset={charset}"})
    assert call(api(caller)).json()["data"] == {"密码": "[redacted]"}


def test_redirect_may_repeat_a_tenants_query_secret(api, caller, tenant, make_tool, upstream):
    Credential(name="c", tenant=tenant, type="query", parameter="key", secret=SECRET).save(by_tenant=True)
    make_tool(
        lambda request: web.Response(status=307, headers={"Location": f"/t/?{request.query_string}"}), credential="c"
    )
    upstream.on("/t/", {"moved": True})
    assert call(api(caller)).json()["data"] == {"moved": True}
    assert upstream.seen[1].target == f"/t/?key={SECRET}"
    assert call(api(caller), {"key": "other"}).json()["error"]["code"] == "credential_conflict"


def test_reply_that_was_not_trimmed_can_be_read_again(api, caller, make_tool):
    rows = {"rows": [{"id": 1}, {"id": 2}]}
    make_tool({"rows": [{"id": 1, "card": 4}, {"id": 2, "card": 5}]}, trim={"drop": ["rows.card"]})
    client = api(caller)
    path = f"/api/v1/calls/{call(client).json()['id']}/data"
    assert [client.get(path + query).json()["data"] for query in ("", "?select=rows[].id")] == [rows, [1, 2]]


def test_built_in_mcp_tools_take_what_models_write(api, caller, make_tool, upstream):
    def called(name, arguments):
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
        return api(caller).post("/mcp", json=body).json()["result"]

    make_tool({"a": 1, "b": 2})
    make_tool({"why": "bad zone"}, "bad", status=400)
    first = called("reach_call", {"name": "t", "arguments": '{"n": 1}', "select": None})
    assert (first["isError"], upstream.seen[0].target) == (False, "/t?n=1")
    more = called("reach_more", {"call_id": first["_meta"]["agent-reach/call"]["id"], "offset": None, "select": "b"})
    assert more["content"][0]["text"] == "2"
    assert str(called("bad", {})).count("bad zone") == 1


USER = {"name": "n", "ssn": "078-05"}
AS_TEXT = {"type": "text", "text": json.dumps(USER)}
IMAGE = {"type": "image", "data": "iVBORw==", "mimeType": "image/png"}


@pytest.mark.parametrize("trim", [{"drop": ["ssn"]}, {"keep": ["name"]}])
@pytest.mark.parametrize(
    "result",
    [
        {"content": [{"type": "text", "text": "Found:"}, AS_TEXT]},
        {"content": [AS_TEXT, IMAGE], "structuredContent": USER},
        {"content": [IMAGE], "structuredContent": USER},
        {"content": [AS_TEXT, {"type": "resource_link", "uri": "crm://1", "name": "card"}]},
    ],
)
def test_rules_reach_json_in_a_mixed_mcp_result(result, trim):
    reply = results.as_reply(Answer(outbound.Reply(200, {}, b""), {"result": result}))
    shown = replies.shape(Tool(kind="mcp", trim=trim), reply.body, reply.headers["Content-Type"])
    rest, images = replies.split_images(shown.data)
    assert "078-05" not in str(rest) and rest["content"].count({"type": "json", "json": {"name": "n"}}) == 1
    assert len(images) == result["content"].count(IMAGE)


def test_reply_of_millions_of_empty_objects_is_refused_undecoded(api, caller, make_tool):
    make_tool(b"[%s{}]" % (b"{}," * 1_000_000))
    assert call(api(caller)).json()["error"]["code"] == "reply_too_large"


def test_cached_reply_is_not_served_to_another_account(api, caller, tenant, make_tool, upstream):
    urls = {"token_url": upstream.url, "authorize_url": upstream.url}
    application = Credential.objects.create(name="c", type="oauth2_refresh_token", client_id="app", **urls)
    make_tool({}, credential="c", cache_seconds=60)
    for account in ("first-account", "second-account"):
        application.grants.update_or_create(tenant=tenant, defaults={"access_token": account})
        cache.changed(Credential)
        assert [bool(call(api(caller)).json()["warnings"]) for _ in range(2)] == [False, True]


@pytest.mark.parametrize("status", [200, 400])
def test_large_replies_take_turns_and_each_caller_gets_its_own(api, caller, make_tool, status):
    def reply(request):
        return web.json_response({"n": request.query["n"], "text": "word " * 500_000}, status=status)

    def echoed(n):
        answer = call(client, {"n": n}).json()
        if status == 400:
            return answer["error"]["details"]["body"]["n"]
        return client.get(f"/api/v1/calls/{answer['id']}/data?select=n").json()["data"]

    make_tool(reply, cache_seconds=60)
    client = api(caller)
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(echoed, "abcdabcd")) == list("abcdabcd")


@pytest.mark.parametrize("body", [b"[1]", b"[1"])
def test_write_lets_go_of_its_reply_without_a_collection(api, caller, make_tool, monkeypatch, body):
    class Body(bytes):
        def __del__(self):
            freed.append(True)

    async def read(*arguments):
        return Body(await real(*arguments))

    freed, real = [], outbound.read
    make_tool(body, reply_headers={"Content-Type": "application/json"}, method="POST")
    monkeypatch.setattr(outbound.bodies, "read", read)
    gc.disable()
    try:
        call(api(caller))
        eventually(lambda: freed)
    finally:
        gc.enable()
