import asyncio
import json

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from gateway import mcp_upstream
from gateway.credentials import Auth
from gateway.replies.room import Room
from reach_core import outbound, runtime, sse
from registry.models import Tool
from tests.support.waiting import eventually

PNG = {"type": "image", "mime_type": "image/png", "base64": "iVBORw=="}


def call(url, name, arguments=None, tenant_id=1, seconds=20, **fields):
    tool = Tool(name=f"shop.{name}", kind="mcp", endpoint=url, upstream_name=name, **fields)
    with Room() as room:
        return runtime.run(mcp_upstream.send(tool, arguments or {}, Auth(), room, tenant_id=tenant_id, seconds=seconds))


def test_large_result_is_read_whole(shop):
    assert (
        json.loads(call(shop.url, "logo", {"caption": "word " * 300_000}).body)["content"][0]["text"]
        == "word " * 300_000
    )


def test_each_kind_of_result_becomes_a_reply(shop):
    schema = {"properties": {"text": {"type": "string", "x-mcp-header": "Text"}}}
    assert json.loads(call(shop.url, "order", {"id": 7}).body) == {"id": 7, "state": "正常"}
    said = call(shop.url, "say", {"text": " 你好\n"}, request_schema=schema, headers={"X-Team": "billing"})
    assert (said.status, said.body.decode()) == (200, " 你好\n")
    assert said.headers["content-type"].startswith("text/plain")
    assert shop.headers[-1]["x-team"] == "billing"
    assert shop.headers[-1]["mcp-protocol-version"].startswith(shop.generation[:4])
    assert json.loads(call(shop.url, "logo").body) == PNG
    mixed = json.loads(call(shop.url, "logo", {"caption": "ours"}).body)
    assert mixed == {"content": [{"type": "text", "text": "ours"}, PNG]}
    failed = call(shop.url, "refund")
    assert failed.status == 422
    assert b"too late" in failed.body
    assert call(shop.url, "unknown").status == 422
    with pytest.raises(outbound.ReplyTooLarge):
        call(shop.url, "order", {"id": 7}, max_reply_bytes=50)
    shop.token = "another"
    assert call(shop.url, "order", {"id": 7}).status == call(shop.url, "order", tenant_id=2).status == 401


def test_tenants_share_no_session(shops):
    shop = shops("2025")
    sessions = []
    for tenant_id in (1, 2, 1):
        call(shop.url, "order", {"id": 1}, tenant_id)
        sessions.append(shop.headers[-1]["mcp-session-id"])
    assert sessions[0] == sessions[2] != sessions[1]


def test_a_restart_between_calls_goes_unnoticed(shops):
    shop = shops("2026")
    for generation in ("2026", "2025", "2025", "2026"):
        assert call(shop.url, "order", {"id": 1}).status == 200
        shop.restart(generation)
    assert call(shop.url, "order", {"id": 1}).status == 200


@pytest.mark.parametrize("generation", ["2026", "2025"])
def test_a_timeout_says_that_the_call_was_sent_and_stops_the_tool(shops, generation):
    shop = shops(generation)
    call(shop.url, "order", {"id": 1})
    with pytest.raises(outbound.TimedOut) as raised:
        call(shop.url, "hang", seconds=1)
    assert raised.value.sent
    eventually(lambda: shop.cancelled == shop.started == 1)


async def _never(request):
    await asyncio.Event().wait()


@pytest.mark.parametrize(("reply", "status"), [(_never, 200), ({}, 503), (b"<html>", 200)])
def test_a_failed_handshake_has_not_sent_the_call(upstream, reply, status):
    with pytest.raises(outbound.OutboundError) as raised:
        call(upstream.on("/mcp", reply, status), "order", seconds=0.3)
    assert not raised.value.sent


def test_only_a_redirect_within_the_origin_is_followed(shops, upstream):
    shop = shops()
    assert call(shop.url + "/", "order", {"id": 1}).status == 200
    shop.headers.clear()
    assert call(upstream.on("/mcp", {}, 307, {"Location": shop.url}), "order").status == 307
    assert shop.headers == []


def test_a_stream_that_ends_early_is_resumed_and_a_ping_is_answered(upstream):
    def events(text):
        return web.Response(text=text, content_type="text/event-stream")

    async def answer(request):
        if request.method == "GET":
            result = {"id": int(request.headers["Last-Event-ID"]), "result": {"structuredContent": {"ok": True}}}
            return events(f"data: {json.dumps(result)}\n\n")
        message = await request.json()
        if message.get("method") == "tools/call":
            return events(f'id: {message["id"]}\nretry: 1\ndata:\n\ndata: {{"id":"p","method":"ping"}}\n\n')
        return {"id": message.get("id"), "result": {"protocolVersion": "2025-11-25"}}

    assert call(upstream.on("/mcp", answer), "order").body == b'{"ok":true}'
    assert upstream.seen[-2].json == {"jsonrpc": "2.0", "id": "p", "result": {}}


@given(st.lists(st.text("ab: é\n", max_size=8), max_size=4), st.sampled_from(["\n", "\r", "\r\n"]), st.integers(1, 9))
def test_events_do_not_depend_on_how_bytes_arrive(texts, end, size):
    lines = [line for text in texts for line in (": hi", *(f"data: {part}" for part in text.split("\n")), "")]
    raw = "".join(line + end for line in lines).encode()
    chunks = [raw[at : at + size] for at in range(0, len(raw), size)]

    class Response:
        content = property(lambda self: self)

        async def readany(self):
            return chunks.pop(0) if chunks else b""

    async def read():
        return [data.decode() async for data in sse.Reader(10_000).read(Response())]

    assert runtime.run(read()) == texts


def test_long_numbers_stay_exact(upstream):
    exact = b'{"rate":0.12345678901234567890123,"id":123456789012345678901234567890}'
    reply = b'{"id":1,"result":{"supportedVersions":["2026-07-28"],"structuredContent":%s}}' % exact
    assert call(upstream.on("/mcp", reply), "order").body == exact
