"""Run the official MCP conformance suite's tools, header and origin scenarios against a real `reach up`.

Needs Node 22: python -m tests.gateway.mcp_conformance
"""

import base64
import contextlib
import os
import subprocess
import sys
import tempfile

import aiohttp
import django
from aiohttp import web

SUITE = "@modelcontextprotocol/conformance@0.2.0-alpha.12"
EITHER = "tools-list tools-call-simple-text tools-call-image tools-call-audio tools-call-error json-schema-2020-12"
SCENARIOS = {
    "2025-11-25": f"server-initialize ping {EITHER} dns-rebinding-protection",
    "2026-07-28": f"{EITHER} dns-rebinding-protection http-header-validation http-custom-header-server-validation",
}
MODERN_SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": {"$anchor": "addressDef", "type": "object", "properties": {"city": {"type": "string"}}}},
    "properties": {
        "address": {"$ref": "#/$defs/address"},
        **{name: {"type": "string"} for name in ("name", "contactMethod", "phone", "email")},
    },
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
    "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
    "additionalProperties": False,
}
MIRRORED_SCHEMA = {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}


def fixture_tools(upstream):
    text = upstream.on("/text", b"Some text.", headers={"Content-Type": "text/plain"})
    sound = {"type": "audio", "mime_type": "audio/wav", "base64": base64.b64encode(b"RIFF").decode()}
    tools = {
        "test_simple_text": {"endpoint": text},
        "test_image_content": {"endpoint": upstream.on("/png", b"\x89PNG", headers={"Content-Type": "image/png"})},
        "test_audio_content": {"endpoint": upstream.on("/wav", sound)},
        "test_error_handling": {"endpoint": upstream.on("/error", {"error": "It failed."}, 400)},
        "json_schema_2020_12_tool": {"endpoint": text, "request_schema": MODERN_SCHEMA},
        "test_custom_headers": {"endpoint": text, "request_schema": MIRRORED_SCHEMA},
    }
    return [{"name": name, "description": "A fixture.", **fields} for name, fields in tools.items()]


def adding_key(url, key):
    """The suite cannot send a key, so it goes through this."""

    async def forward(request):
        headers = [*request.headers.items(), ("Authorization", f"Bearer {key}")]
        async with aiohttp.request(request.method, url, headers=headers, data=await request.read()) as reply:
            return web.Response(status=reply.status, body=await reply.read(), content_type=reply.content_type)

    return forward


def main():
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    from tests.support.processes import Installation
    from tests.support.upstream import Upstream

    failed = 0
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Installation(folder)) as reach:
        upstream = Upstream()
        agents = [{"name": "suite", "tenant": "acme", "tools": ["*"]}]
        reach.apply({"tenants": [{"name": "acme"}], "agents": agents, "tools": fixture_tools(upstream)})
        reach.up()
        url = upstream.on("/mcp", adding_key(f"{reach.url}/mcp", reach.key(agent="suite")))
        for version, scenarios in SCENARIOS.items():
            for scenario in scenarios.split():
                options = ["--url", url, "--scenario", scenario, "--spec-version", version]
                run = subprocess.run(
                    ["npx", "-y", SUITE, "server", *options], cwd=folder, capture_output=True, text=True
                )
                print("FAILED" if run.returncode else "passed", version, scenario)
                if run.returncode:
                    failed += 1
                    print(run.stdout, run.stderr)
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
