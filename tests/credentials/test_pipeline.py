import base64

from aiohttp import web

from gateway.models import Call
from reach_core import runtime
from registry.models import Agent, Credential, Tool
from tests.gateway.calling import call


def client_for(api, tenant, endpoint):
    Tool.objects.create(name="t", endpoint=endpoint, credential="orders")
    return api(Agent.objects.create(name="caller", tenant=tenant, tools=["*"]))


def test_an_echoed_secret_reaches_no_reply_history_or_log(api, tenant, upstream, caplog):
    Credential.objects.create(name="orders", tenant=tenant, type="query", parameter="key", secret="hunter2/hunter2")

    def echo(request):
        return {"url": request.raw_path, "debug": base64.b64encode(request.query["key"].encode()).decode()}

    client = client_for(api, tenant, upstream.on("/t", echo))
    worked = call(client)
    upstream.on("/t", echo, 400)
    failed = call(client)
    assert worked.json()["data"] == {"url": "/t?key=[redacted]", "debug": "[redacted]"}
    assert failed.json()["status"] == "upstream_error"
    runtime.run(runtime.settle())
    assert Call.objects.count() == 2
    logged = [record.getMessage() for record in caplog.records if record.name != "aiohttp.access"]  # The upstream's.
    assert "hunter2" not in f"{failed.text} {list(Call.objects.values())} {logged}"


def test_a_revoked_access_token_is_replaced_within_the_call(api, tenant, upstream, provider):
    def orders(request):
        return {"ok": True} if request.headers["Authorization"].endswith("-2") else web.Response(status=401)

    provider.credential(tenant)
    assert call(client_for(api, tenant, upstream.on("/t", orders))).json()["data"] == {"ok": True}


def test_the_agent_is_told_to_reconnect(api, tenant, upstream, provider):
    provider.credential(tenant, refresh_token="revoked")
    reply = call(client_for(api, tenant, upstream.on("/t", {}))).json()
    assert (reply["status"], reply["error"]["code"]) == ("unavailable", "needs_reconnecting")
    assert [seen.path for seen in upstream.seen] == ["/token"]
