"""Listing and searching the caller's tools."""

import bisect
from typing import Annotated, Any
from urllib.parse import urlencode

import msgspec

from dispatch.callers import AGENT, LEASE, TENANT, Caller
from gateway import catalogue, search
from gateway.arguments import visible_schema
from reach_core.hot import Request, Response, hot
from reach_core.shapes import Shape


class ToolQuery(Shape):
    q: Annotated[str, msgspec.Meta(max_length=search.MAX_QUERY_CHARS)] = ""
    limit: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 100
    offset: Annotated[int, msgspec.Meta(ge=0, le=1_000_000)] = 0
    after: str = ""


class ListedTool(msgspec.Struct):
    name: str
    description: str
    request_schema: dict[str, Any]
    idempotent: bool
    requires_approval: bool


class ToolList(msgspec.Struct):
    results: list[ListedTool]
    next: str | None


@hot("GET", "/api/v1/tools", tokens=(AGENT, LEASE, TENANT), replies={200: ToolList}, tag="tools")
async def list_tools(request: Request, caller: Caller, query: ToolQuery) -> Response:
    """List the caller's tools by name or, with `q`, best match first."""
    start, following = query.offset, dict[str, Any](limit=query.limit)
    if query.q.strip():
        tools = await search.find(caller.tenant.pk, caller.agent, query.q, start + query.limit + 1)
        following |= {"q": query.q, "offset": start + query.limit}
    else:
        tools = await catalogue.tools(caller.tenant.pk, caller.agent)
        start += bisect.bisect_right(tools, query.after, key=lambda tool: tool.name)
    page = tools[start : start + query.limit]
    url = None
    if start + query.limit < len(tools):
        if "q" not in following:
            following["after"] = page[-1].name
        url = f"{request.origin}/api/v1/tools?{urlencode(following)}"
    listed = [
        ListedTool(tool.name, tool.description, visible_schema(tool), tool.is_idempotent, tool.requires_approval)
        for tool in page
    ]
    return Response(ToolList(listed, url))
