"""Upstreams that hang, drip, or send far too much, each called many times at once with a 5 s deadline."""

import asyncio
import contextlib
import time
import zlib
from argparse import Namespace
from collections.abc import Iterable, Iterator
from itertools import repeat

import aiohttp
from aiohttp import web

from benchmarks import rig
from benchmarks.figures import Figure
from tests.support.upstream import Upstream


def _streaming(chunks: list[bytes], pause: float = 0, headers: dict[str, str] | None = None):
    async def reply(request: web.BaseRequest) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": "application/json", **(headers or {})})
        await response.prepare(request)
        with contextlib.suppress(ConnectionError):
            for chunk in chunks:
                await response.write(chunk)
                await asyncio.sleep(pause)
        return response

    return reply


def _gzipped(chunks: Iterable[bytes]) -> bytes:
    packer = zlib.compressobj(wbits=31)
    return b"".join(map(packer.compress, chunks)) + packer.flush()


async def _calls(url: str, key: str, tool: str, count: int, expected: str) -> tuple[float, float]:
    """The seconds that the slowest of the calls took, and the slowest answer of a healthy tool meanwhile."""
    headers = {"Authorization": f"Bearer {key}"}
    async with aiohttp.ClientSession(url, headers=headers, connector=aiohttp.TCPConnector(limit=0)) as session:

        async def call(name: str, status: str) -> float:
            started = time.monotonic()
            async with session.post(f"/api/v1/tools/{name}/call", json={}) as reply:
                found = await reply.json()
            assert found["status"] == status, found
            return time.monotonic() - started

        await call("healthy", "ok")
        troubled = asyncio.gather(*(call(tool, expected) for _ in range(count)))
        await asyncio.wait([troubled], timeout=0.5)
        healthy = [await call("healthy", "ok")]
        while not (await asyncio.wait([troubled], timeout=0.05))[0]:
            healthy.append(await call("healthy", "ok"))
        return max(troubled.result()), max(healthy)


def measure(options: Namespace) -> Iterator[Figure]:
    megabyte = b" " * 1_000_000
    bomb = _gzipped(repeat(megabyte, 1000))
    cases = {
        "hangs": (lambda request: asyncio.sleep(600), 150, "timeout"),
        "drips": (_streaming([b" "] * 600, 1), 150, "timeout"),
        "sends-200-MB": (_streaming([megabyte] * 200), 20, "upstream_error"),
        "gzips-1-GB": (_streaming([bomb], headers={"Content-Encoding": "gzip"}), 20, "upstream_error"),
    }
    with rig.installation() as reach, contextlib.closing(Upstream()) as upstream:
        replies = {"healthy": {"ok": True}} | {name: case[0] for name, case in cases.items()}
        tools = [
            {"name": n, "endpoint": upstream.on(f"/{n}", reply), "timeout_ms": 5000} for n, reply in replies.items()
        ]
        agents = [{"name": "caller", "tenant": "acme", "tools": ["*"]}]
        reach.apply({"tenants": [{"name": "acme"}], "tools": tools, "agents": agents})
        up, key = reach.up(), reach.key(agent="caller")
        for name, (_, count, status) in cases.items():
            slowest, healthy = asyncio.run(_calls(reach.url, key, name, count, status))
            work = f"{count} calls to a tool that {name.replace('-', ' ')}"
            yield Figure(f"{work}: the slowest ends", "s", slowest)
            if status == "timeout":
                yield Figure(f"{work}: a healthy tool's slowest answer", "ms", healthy * 1000)
        yield Figure("Web process at its peak, through all of those", "MB", rig.megabytes([up.child(" web")], "VmHWM"))
