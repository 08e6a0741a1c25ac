"""Tool calls, beside FastMCP. All of a side's processes share one core; the load and the upstream have the other."""

import functools
import json
import random
import secrets
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks import rig
from benchmarks.figures import Figure, in_turn
from tests.support.processes import Installation, Process, free_port

SCHEMA = {
    "type": "object",
    "required": ["customer"],
    "properties": {"customer": {"type": "string"}, "state": {"enum": ["open", "closed"]}, "limit": {"type": "integer"}},
}
ARGUMENTS = {"customer": "c-17", "state": "open", "limit": 20}
TOOLS = {"small": "GET", "large": "GET", "write": "POST"}
MARK = "order-000000"
CASES = [
    ("200 B reply", "small", "MCP 2026", 32),
    ("200 B reply", "small", "MCP 2025", 32),
    ("200 B reply", "small", "REST", 32),
    ("200 B reply", "small", "MCP 2026", 1),
    ("200 B reply", "small", "MCP 2025", 1),
    ("200 B reply", "small", "REST", 1),
    ("150 KB reply", "large", "MCP 2026", 32),
    ("150 KB reply", "large", "MCP 2026", 1),
    ("Journalled write", "write", "MCP 2026", 32),
]


def replies() -> dict[str, bytes]:
    dice = random.Random(7)
    words = "parcel delayed customer asked for refund after the second visit address changed invoice sent".split()

    def order(number: int) -> dict[str, object]:
        return {
            "id": f"order-{number:06}",
            "state": dice.choice(["open", "closed", "held"]),
            "total": round(dice.uniform(5, 900), 2),
            "created_at": f"2026-11-{dice.randint(1, 28):02}T{dice.randint(0, 23):02}:15:00Z",
            "customer": {"id": f"c-{dice.randint(1, 999)}", "tier": dice.choice(["gold", "basic"])},
            "note": " ".join(dice.choices(words, k=4 if number == 0 else 30)),
            "lines": [{"sku": f"{dice.getrandbits(32):08x}", "count": dice.randint(1, 5)} for _ in range(number % 7)],
        }

    small = json.dumps(order(0)).encode()
    return {"small": small, "write": small, "large": json.dumps({"orders": list(map(order, range(326)))}).encode()}


@dataclass
class Gateway:
    url: str
    key: str
    process: Process
    speaks_rest: bool = True

    def load(self, tool: str, door: str, connections: int, seconds: int) -> dict[str, float]:
        headers = {"Authorization": f"Bearer {self.key}", "Accept": "application/json, text/event-stream"}
        params: dict[str, object] = {"name": tool, "arguments": ARGUMENTS}
        url, body = f"{self.url}/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        if door == "REST" and self.speaks_rest:
            url, body = f"{self.url}/api/v1/tools/{tool}/call", {"arguments": ARGUMENTS}
        elif door == "MCP 2025":
            headers["MCP-Protocol-Version"] = "2025-11-25"
        else:
            headers |= {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call", "Mcp-Name": tool}
            prefix = "io.modelcontextprotocol"
            params["_meta"] = {f"{prefix}/protocolVersion": "2026-07-28", f"{prefix}/clientCapabilities": {}}
        pids = rig.family(self.process)
        before = rig.cpu_seconds(pids)
        found = rig.wrk(url, body, headers, MARK, connections, seconds)
        return found | {"cpu": (rig.cpu_seconds(pids) - before) * 1000 / found["count"]}


def register(reach: Installation) -> tuple[str, str, str]:
    """Tools with a schema, a credential and a cost, under a rate limit and a quota. Gives key, upstream and token."""
    token = secrets.token_hex(20)
    upstream = rig.static_upstream(reach, replies(), token)
    common = {"request_schema": SCHEMA, "credential": "orders", "cost": 0.001}
    manifest = {
        "tenants": [{"name": "acme", "quota": {"tool_calls_per_minute": 10**7, "cost_per_month": 10**6}}],
        "credentials": [{"name": "orders", "tenant": "acme", "type": "bearer", "secret_env": "TOKEN"}],
        "tools": [
            {"name": n, "method": method, "endpoint": f"{upstream}/{n}", **common} for n, method in TOOLS.items()
        ],
        "agents": [{"name": "caller", "tenant": "acme", "tools": ["*"]}],
    }
    reach.apply(manifest, TOKEN=token)
    return reach.key(agent="caller"), upstream, token


def fastmcp(reach: Installation, upstream: str, token: str) -> Gateway:
    query = [
        {"name": name, "in": "query", "required": name in SCHEMA["required"], "schema": schema}
        for name, schema in SCHEMA["properties"].items()
    ]
    inputs = {
        "GET": {"parameters": query},
        "POST": {"requestBody": {"content": {"application/json": {"schema": SCHEMA}}}},
    }
    paths = {
        f"/{name}": {
            method.lower(): {"operationId": name, "responses": {"200": {"description": "OK"}}, **inputs[method]}
        }
        for name, method in TOOLS.items()
    }
    description = json.dumps({"openapi": "3.1.0", "info": {"title": "Orders", "version": "1"}, "paths": paths})
    reach.env |= {"FASTMCP_CHECK_FOR_UPDATES": "off", "FASTMCP_TELEMETRY_MODE": "off"}
    python, port = rig.peer_python("gateway"), free_port()
    with rig.on_core(rig.SERVER_CORE):
        process = reach.start([python, rig.PROGRAMS / "fastmcp_server.py", str(port), description, upstream, token])
    return Gateway(rig.listening(process, port), token, process, speaks_rest=False)


def measure(options: Namespace) -> Iterator[Figure]:
    with rig.installation() as reach:
        key, upstream, token = register(reach)
        with rig.on_core(rig.SERVER_CORE):
            sides = {"us": Gateway(reach.url, key, reach.up())}
        if options.peers:
            sides["FastMCP"] = fastmcp(reach, upstream, token)
        for side in sides.values():
            side.load("small", "MCP 2026", 4, 3)
        for what, tool, door, connections in CASES:
            runs = {n: functools.partial(s.load, tool, door, connections, options.seconds) for n, s in sides.items()}
            found = in_turn(options.rounds, runs)
            work = f"{what}, {door}, {connections} connection{'s' * (connections > 1)}"
            units = (
                {"rate": "calls/s", "cpu": "CPU ms a call"}
                if connections > 1
                else {"p50": "median ms", "p99": "P99 ms"}
            )
            for name, unit in units.items():
                yield Figure(work, unit, found["us"][name], "FastMCP", found.get("FastMCP", {}).get(name))
