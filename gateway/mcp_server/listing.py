"""What `tools/list` shows a caller."""

from typing import Annotated, Any
from uuid import UUID

import msgspec

from gateway import arguments
from gateway.mcp_server.names import CALL, MORE, SEARCH, Names
from reach_core import jsonio
from reach_core.shapes import Shape
from registry.models import Tool
from registry.models.tools import per_tool

Select = Annotated[str, msgspec.Meta(description="A JMESPath expression that picks the parts you need.")]


class More(Shape):
    """Read more of a trimmed result, or get the result of a call that was pending. Nothing is sent again."""

    call_id: UUID
    offset: Annotated[int, msgspec.Meta(ge=0, description="The `next_offset` that the last result gave.")] = 0
    select: Select = ""


class Search(Shape):
    """Find tools by what they do, in English or Chinese. Returns each one's name, description and input schema."""

    query: str
    limit: Annotated[int, msgspec.Meta(ge=1, le=20)] = 5


class CallByName(Shape):
    """Call a tool that reach_search found."""

    name: str
    # Of any type here, so that JSON inside a string is repaired as in any other call.
    arguments: Annotated[Any, msgspec.Meta(extra_json_schema={"type": "object"})] = {}
    select: Select = ""


def _built_in(name: str, shape: type[Shape], read_only: bool) -> dict[str, Any]:
    schema = msgspec.json.schema(shape)["$defs"][shape.__name__]
    del schema["title"]
    hints = {"readOnlyHint": read_only, "destructiveHint": not read_only, "idempotentHint": read_only}
    return {
        "name": name,
        "description": schema.pop("description"),
        "inputSchema": schema,
        "annotations": {**hints, "openWorldHint": not read_only},
    }


MORE_TOOL = _built_in(MORE, More, read_only=True)
SEARCH_TOOLS = [_built_in(SEARCH, Search, read_only=True), _built_in(CALL, CallByName, read_only=False), MORE_TOOL]


@per_tool
def _encoded_schema(tool: Tool) -> msgspec.Raw:
    return msgspec.Raw(jsonio.dumps(arguments.visible_schema(tool)))


@per_tool
def mirrors_headers(tool: Tool) -> bool:
    """Whether clients copy some of the tool's arguments into Mcp-Param headers."""
    return b'"x-mcp-header"' in bytes(_encoded_schema(tool))


def described(tool: Tool, tenant_id: int, names: Names) -> dict[str, Any]:
    # Only a GET or HEAD that the operator has not marked as a write is known to change nothing.
    read_only = tool.is_idempotent and tool.kind == Tool.Kind.HTTP and tool.method in ("GET", "HEAD")
    return {
        "name": names.listed(tenant_id, tool.name),
        "description": tool.description,
        "inputSchema": _encoded_schema(tool),
        "annotations": {
            "readOnlyHint": read_only,
            "destructiveHint": not read_only,
            "idempotentHint": tool.is_idempotent,
            "openWorldHint": True,
        },
    }
