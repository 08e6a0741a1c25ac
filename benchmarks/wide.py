"""The other features, through the interfaces that users call, at a usual size and at ten times that. Each runs once."""

import contextlib
import json
import random
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator

from benchmarks import calls, rig
from benchmarks.figures import Figure
from reach_sdk import Client
from tests.support.upstream import Upstream

_WORDS = (
    "account address alert archive balance branch build cancel charge comment contact coupon create customer delete "
    "deploy device event export file find group invoice issue label list member message order payment project refund "
    "release report review schedule search send shipment subscription team ticket update upload user warehouse"
).split()
_STREAMER = """
from reach_sdk import Agent
async def stream(task):
    for number in range(task.input):
        await task.output(f"word{number} ")
Agent(stream).run()
"""
_PRUNER = """
import datetime, time, time_machine
from reach_core import redis
from reach_site.operations import retention
redis.sync_client().flushdb()  # Forget that the tables have just been walked.
started = time.monotonic()
with time_machine.travel(datetime.datetime.now(datetime.UTC) + datetime.timedelta(days=400)):
    while retention.prune_some():
        pass
assert not Task.objects.exists()
print(time.monotonic() - started)
"""


def _seconds(work: Callable[[], object]) -> float:
    started = time.monotonic()
    assert work()
    return time.monotonic() - started


def _tree(depth: int) -> object:
    return {"name": f"node-{depth}", "children": [_tree(depth - 1) for _ in range(10)] if depth else []}


def _at_size(times: int) -> Iterator[tuple[str, float]]:
    dice, count = random.Random(times), 500 * times
    about = [" ".join(dice.sample(_WORDS, 8)) for _ in range(count)]
    rows = [{"id": number, "state": "open", "title": dice.choice(about)} for number in range(2 * count)]
    shapes = {
        "long": rows,
        "wide": {f"field_{number}": dice.random() for number in range(4 * count)},
        "branching": _tree(3 + (times > 1)),
        "text": " ".join(about * 4),
    }
    with rig.installation() as reach, contextlib.closing(Upstream()) as upstream:
        tools = [{"name": n, "endpoint": upstream.on(f"/{n}", json.dumps(r).encode())} for n, r in shapes.items()]
        agent = {"name": "agent", "tenant": "acme", "skills": ["stream"], "tools": ["*"], "max_concurrency": 200}
        reach.apply({"tenants": [{"name": "acme"}], "agents": [agent], "tools": tools})
        common = {"endpoint": upstream.url, "request_schema": calls.SCHEMA}
        many = {"tools": [{"name": f"t{n}", "description": text, **common} for n, text in enumerate(about)]}
        yield f"`reach apply`, {count:,} tools", _seconds(lambda: reach.apply(json.dumps(many)))
        yield f"`reach export`, {count:,} tools", _seconds(lambda: reach.run("export"))

        up, key = reach.up(), reach.key(agent="agent")
        api = reach.api(key)
        with Client(reach.url, key) as client:
            client.call("text")
            yield f"List {count:,} tools, SDK, first time", _seconds(client.tools)
            listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
            yield f"First page of {count:,} tools, MCP", _seconds(lambda: api.post("/mcp", json=listing).is_success)
            yield f"Search {count:,} tools, SDK, first time", _seconds(lambda: client.search("list users"))
            yield f"Search {count:,} tools, SDK, after that", _seconds(lambda: client.search("refund an order"))
            for name, reply in shapes.items():
                size = f"{len(json.dumps(reply)) // 1000:,} KB"
                yield f"Call with a {name} reply of {size}, SDK", _seconds(lambda name=name: client.call(name))
            yield (
                f"Page through {len(rows):,} records, SDK",
                _seconds(lambda: [row for page in client.pages(client.call("long")) for row in page] == rows),
            )

        reach.env |= {"REACH_URL": reach.url, "REACH_AGENT_KEY": key}
        streamer = reach.start([sys.executable, "-c", _STREAMER])
        with Client(reach.url, reach.key(tenant="acme")) as client:
            client.run("stream", 1, timeout=60)
            yield (
                f"Stream {2 * count:,} pieces of output, SDK to SDK",
                _seconds(lambda: len(list(client.events(client.submit("stream", 2 * count)))) > 2 * count),
            )
            for task in client.submit_batch({"skills": ["stream"], "input": 1} for _ in range(count))[-200:]:
                client.wait(task)
            yield f"List {count:,} tasks, SDK", _seconds(lambda: len(list(client.tasks())) > count)
        streamer.stop()
        yield f"Retention, {count:,} tasks", float(reach.run("shell", "-c", _PRUNER).stdout.split()[-1])
        up.stop()

        body = {"content": {"application/json": {"schema": calls.SCHEMA}}}
        paths = {f"/r{n}": {"post": {"summary": text, "requestBody": body}} for n, text in enumerate(about)}
        file = reach.folder / "api.json"
        file.write_text(json.dumps({"openapi": "3.1.0", "info": {"title": "T", "version": "1"}, "paths": paths}))
        words = ["import", "openapi", file, "--name", "api", "--base-url", upstream.url]
        yield f"`reach import openapi`, {count:,} operations", _seconds(lambda: reach.run(*words))


def measure(options: Namespace) -> Iterator[Figure]:
    usual = list(_at_size(1))
    for (_, small), (work, large) in zip(usual, _at_size(10), strict=True):
        yield Figure(work, "ms", large * 1000, "A tenth the size", small * 1000)
