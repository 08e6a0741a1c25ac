import asyncio
from typing import Annotated

import pytest
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel, Field

from gateway.mcp_upstream import calling
from reach_core import runtime
from tests.support.asgi import Served


class Order(BaseModel):
    id: int
    state: str


class Shop:
    """A server built with the official SDK. In the 2025 generation it knows nothing of the 2026 revision."""

    def __init__(self, generation):
        self.generation = generation
        self.headers = []
        self.token = None
        self.started = self.cancelled = 0
        self.served = Served(self._build)
        self.url = self.served.url + "/mcp"

    def restart(self, generation=None):
        self.served.stop()
        self.generation = generation or self.generation
        self.served = Served(self._build, self.served.port)

    async def _build(self, url):
        self.server = server = MCPServer("shop", log_level="CRITICAL")

        @server.tool(annotations={"readOnlyHint": True})
        def order(id: int) -> Order:
            """Find an order."""
            return Order(id=id, state="正常")

        @server.tool(name="say")
        async def say(text: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Text"})], ctx: Context) -> str:
            await ctx.report_progress(1, 2)
            return text

        @server.tool()
        def refund() -> str:
            raise ToolError("too late")

        @server.tool()
        def logo(caption: str = ""):
            return [*filter(None, [caption]), Image(data=b"\x89PNG", format="png")]

        @server.tool()
        async def hang() -> str:
            self.started += 1
            try:
                await asyncio.Event().wait()
            finally:
                self.cancelled += 1

        app = server.streamable_http_app(json_response=self.generation.endswith("json"))

        async def front(scope, receive, send):
            if scope["type"] == "http":
                headers = {name.decode(): value.decode() for name, value in scope["headers"]}
                self.headers.append(headers)
                if self.token and headers.get("authorization") != f"Bearer {self.token}":
                    await send({"type": "http.response.start", "status": 401})
                    return await send({"type": "http.response.body", "body": str(headers).encode()})
                if self.generation.startswith("2025"):
                    scope["headers"] = [pair for pair in scope["headers"] if pair[1] != b"2026-07-28"]
            return await app(scope, receive, send)

        return front


@pytest.fixture
def shops(db):
    made = []

    def make(generation="2026"):
        made.append(Shop(generation))
        return made[-1]

    yield make
    runtime.run(calling.close())
    for shop in made:
        shop.served.stop()


@pytest.fixture(params=["2026", "2025", "2025 json"])
def shop(shops, request):
    return shops(request.param)
