import pytest

from gateway.replies.decoding import parse
from reach_core import jsonio
from registry.models import Agent, Tool
from tests.replies.reading import orders


@pytest.fixture
def client(api, tenant):
    return api(Agent.objects.create(name="helper", tenant=tenant, tools=["*"]))


def test_agent_pages_a_reply_without_a_second_upstream_call(client, upstream):
    rows = [{**row, "card": "4111"} for row in orders(200)]
    Tool.objects.create(name="orders", endpoint=upstream.on("/", {"orders": rows}), trim={"drop": ["orders.card"]})
    call = client.post("/api/v1/tools/orders/call", json={"arguments": {}}).json()
    offset, seen = call["trimmed"]["next_offset"], []
    while offset is not None:
        page = client.get(f"/api/v1/calls/{call['id']}/data", params={"offset": offset}).json()
        seen += page["data"]["orders"]
        offset = page["trimmed"]["next_offset"]
    assert seen == orders(200)
    assert len(upstream.seen) == 1


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_long_numbers_survive_the_call(client, upstream, method):
    body = b'{"id":123456789012345678901234567890,"amount":0.12345678901234567890123}'
    Tool.objects.create(name="pay", endpoint=upstream.on("/", body), method=method)
    request = b'{"arguments": %s}' % body
    for _ in ("sent", "replayed"):
        reply = client.post("/api/v1/tools/pay/call", content=request, headers={"Idempotency-Key": "k"})
        assert jsonio.dumps(parse(reply.content)["data"]) == body
    (seen,) = upstream.seen
    assert "0.12345678901234567890123" in seen.target + seen.body.decode()
