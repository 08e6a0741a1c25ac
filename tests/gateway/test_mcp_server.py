import asyncio
import base64
import json
import re

import httpx2
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client

from gateway import approvals
from gateway.models import Call
from registry import keys
from registry.models import Agent, Key, Tool
from tests.gateway.calling import lease_for, running_task


@pytest.fixture(params=["auto", "legacy"])
def session(request, server, caller):
    """`session(work, token)` runs `work(client)` with the official client, in one generation or the other."""

    def run(work, token=None):
        headers = {"Authorization": f"Bearer {token or keys.issue(Key(agent=caller))}"}

        async def main():
            async with httpx2.AsyncClient(headers=headers, timeout=60) as http:
                transport = streamable_http_client(f"{server}/mcp", http_client=http)
                async with mcp.Client(transport, mode=request.param) as client:
                    assert client.protocol_version.startswith("2026" if request.param == "auto" else "2025")
                    return await work(client)

        return asyncio.run(main())

    return run


def called(session, name, arguments=None, token=None):
    return session(lambda client: client.call_tool(name, arguments), token)


def test_lists_only_the_callers_tools_with_truthful_hints(session, caller, outsider, make_tool):
    caller.tools = ["order.*"]
    caller.save()
    make_tool({}, "order.search", description="Find orders.")
    make_tool({}, "order.cancel", method="POST")
    make_tool({}, "order.theirs", tenant=outsider)
    make_tool({}, "billing")
    tools = session(lambda client: client.list_tools()).tools
    assert [(tool.name, tool.annotations.read_only_hint) for tool in tools] == [
        ("order_cancel", False),
        ("order_search", True),
        ("reach_more", True),
    ]


def test_names_are_valid_distinct_and_stable(session, make_tool):
    names = ["a.b", "a_b", "查订单", "查库存", "reach.more", *(f"{'p' * 30}.{'o' * 39}{end}" for end in "xy")]
    for name in names:
        make_tool(name, name)

    async def call_each(client):
        listed = [tool.name for tool in (await client.list_tools()).tools[:-1]]
        return {name: (await client.call_tool(name)).content[0].text for name in listed}

    reached = session(call_each)
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in reached)
    assert (sorted(reached.values()), reached["a_b"]) == (sorted(names), "a.b")


def test_reply_is_sent_once_and_failures_are_results(session, make_tool):
    make_tool({"n": 1}, request_schema={"type": "object", "properties": {"state": {"enum": ["open"]}}})
    make_tool({"why": "expired"}, "locked", status=401)
    good = called(session, "t")
    assert ([block.text for block in good.content], good.structured_content) == (['{"n":1}'], None)
    for name, arguments, reason in (("t", {"stat": "open"}, "state"), ("locked", {}, "expired")):
        bad = called(session, name, arguments)
        assert bad.is_error
        assert reason in bad.content[0].text

    async def unknown(client):
        with pytest.raises(mcp.MCPError, match="no tool"):
            await client.call_tool("nothing")

    session(unknown)


def test_image_passes_through(session, make_tool):
    make_tool(b"\x89PNG....", reply_headers={"Content-Type": "image/png"})
    (image,) = called(session, "t").content
    assert (image.mime_type, base64.b64decode(image.data)) == ("image/png", b"\x89PNG....")


def test_built_in_tool_reads_more_and_checks_a_pending_call(session, make_tool, worker):
    make_tool([{"id": number} for number in range(5000)])
    make_tool({"paid": True}, "pay", method="POST", requires_approval=True)
    first = called(session, "t")
    call_id = re.search(r"[0-9a-f-]{36}", first.content[1].text)[0]
    assert called(session, "reach_more", {"call_id": call_id, "select": "[-1]"}).content[0].text == '{"id":4999}'
    assert "approval" in called(session, "pay").content[0].text
    approved = approvals.approve(Call.objects.get(tool_name="pay").pk, by="operator")
    assert called(session, "reach_more", {"call_id": str(approved.pk)}).content[0].text == '{"paid":true}'


def test_lease_gets_safe_retries(session, caller, make_tool, upstream):
    make_tool({}, method="POST")
    task = running_task(caller)
    called(session, "t", token=lease_for(task, caller))
    assert "recorded result" in called(session, "t", token=lease_for(task, caller, 2)).content[1].text
    assert len(upstream.seen) == 1


def test_large_catalogue_is_seen_through_search_and_call(session, caller, make_tool):
    caller.tool_listing = Agent.ToolListing.SEARCH
    caller.save()
    make_tool({"rain": True}, "weather.now", description="Current weather of a city.")
    make_tool({}, "order.search", description="Find orders.")
    listed = session(lambda client: client.list_tools()).tools
    assert [tool.name for tool in listed] == ["reach_search", "reach_call", "reach_more"]
    best = json.loads(called(session, "reach_search", {"query": "weather in Paris"}).content[0].text)[0]
    assert called(session, "reach_call", {"name": best["name"], "select": "rain"}).content[0].text == "true"


def test_long_list_is_paged(session, db):
    Tool.objects.bulk_create(Tool(name=f"t{number}", endpoint="http://127.0.0.1/") for number in range(1001))

    async def pages(client):
        first = await client.list_tools()
        return first.tools + (await client.list_tools(cursor=first.next_cursor)).tools

    assert len({tool.name for tool in session(pages)}) == 1002


META = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}


@pytest.mark.parametrize(
    ("method", "meta", "headers", "status", "code"),
    [
        ("tools/call", {}, {}, 400, -32602),
        ("tools/call", META, {"Mcp-Name": "other"}, 400, -32020),
        ("tools/call", META, {"Mcp-Method": "tools/list"}, 400, -32020),
        ("ping", META, {}, 404, -32601),
        ("ping", {**META, "io.modelcontextprotocol/protocolVersion": "9"}, {"MCP-Protocol-Version": "9"}, 400, -32022),
        ("tools/call", META, {"Origin": "https://elsewhere.example"}, 403, "forbidden"),
    ],
)
def test_bad_envelope_is_refused(api, caller, method, meta, headers, status, code):
    headers = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": method, "Mcp-Name": "t", **headers}
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"name": "t", "_meta": meta}}
    reply = api(caller).post("/mcp", json=body, headers=headers)
    assert (reply.status_code, reply.json()["error"]["code"]) == (status, code)


def test_oldest_revision_may_batch_and_nothing_opens_a_stream(api, caller):
    batch = [{"jsonrpc": "2.0", "id": 1, "method": "ping"}, {"jsonrpc": "2.0", "method": "notifications/initialized"}]
    assert api(caller).post("/mcp", json=batch).json() == [{"jsonrpc": "2.0", "id": 1, "result": {}}]
    assert api(caller).get("/mcp").status_code == api(caller).delete("/mcp").status_code == 405
