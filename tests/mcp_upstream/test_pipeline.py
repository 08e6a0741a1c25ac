import asyncio

import httpx2
import mcp
from django.core.management import call_command
from mcp.client.streamable_http import streamable_http_client

from registry import keys
from registry.models import Agent, Key
from tests.gateway.calling import call


def test_imported_tools_work_through_both_doors_while_another_server_is_down(shops, api, server, tenant):
    for prefix, shop in {"new": shops("2026"), "old": shops("2025"), "dead": shops()}.items():
        call_command("import", "mcp", shop.url, "--name", prefix)
    shop.served.stop()
    key = keys.issue(Key(agent=Agent.objects.create(name="caller", tenant=tenant, tools=["*"])))
    client = api(key)
    for prefix in ("new", "old"):
        found = call(client, {"id": "7"}, f"{prefix}.order").json()
        assert (found["data"], len(found["repairs"])) == ({"id": 7, "state": "正常"}, 1)
        assert call(client, {"text": "你好"}, f"{prefix}.say").json()["data"] == "你好"
        failed = call(client, {}, f"{prefix}.refund")
        assert (failed.json()["status"], "too late" in failed.text) == ("upstream_error", True)
    assert call(client, {}, "dead.refund").json()["status"] == "unavailable"

    async def logos():
        async with (
            httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"}) as http,
            mcp.Client(streamable_http_client(f"{server}/mcp", http_client=http)) as official,
        ):
            return [await official.call_tool("old_logo", {"caption": caption}) for caption in ("", "ours")]

    for result in asyncio.run(logos()):
        assert [(b.mime_type, b.data) for b in result.content if b.type == "image"] == [("image/png", "iVBORw==")]


def test_the_command_imports_and_exits_quietly(shops, installation):
    done = installation.run("import", "mcp", shops().url, "--name", "shop")
    assert "created shop.order" in done.stdout and done.stderr == ""
