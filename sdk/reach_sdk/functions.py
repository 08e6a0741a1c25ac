"""Tools in the function formats of model APIs."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from reach_sdk.records import Tool

_NOT_ALLOWED = re.compile(r"[^A-Za-z0-9_-]")
_MAX_NAME = 64
_COMBINATORS = ("allOf", "anyOf", "oneOf")

# Offered beside the real tools, so that a model can read what trimming left out. No tool's name starts with `-`.
READ_MORE = Tool(
    name="-more",
    description="Read more of a tool reply that was trimmed, without calling the tool again.",
    request_schema={
        "type": "object",
        "required": ["call_id"],
        "properties": {
            "call_id": {"type": "string", "description": "The call_id of the trimmed reply."},
            "offset": {"type": "integer", "description": "The next_offset of the trimmed reply."},
            "select": {"type": "string", "description": "A JMESPath expression that picks what to read."},
        },
    },
)


@dataclass(frozen=True, slots=True)
class Function:
    name: str
    description: str
    parameters: dict[str, Any]
    tool: str


class Functions:
    """Tools under names that model APIs accept: `order.search` becomes `order_search`."""

    def __init__(self, tools: Iterable[Tool], offered: Mapping[str, str] | None = None) -> None:
        """`offered` maps the names that a model has already seen to their tools. None is given to another tool."""
        wanted = [(_NOT_ALLOWED.sub("_", tool.name), tool) for tool in tools]
        if wanted:
            wanted.append(("reach_read_more", READ_MORE))
        uses = Counter(name for name, _ in wanted)
        self._by_name: dict[str, Function] = {}
        for name, tool in wanted:
            collides = (uses[name] > 1 and name != tool.name) or (offered or {}).get(name, tool.name) != tool.name
            if collides or len(name) > _MAX_NAME or not tool.name.isascii():
                name = f"{name[: _MAX_NAME - 11]}_{hashlib.sha256(tool.name.encode()).hexdigest()[:10]}"
            parameters = _parameters(tool.request_schema)
            self._by_name[name] = Function(name, tool.description or tool.name, parameters, tool.name)

    def __iter__(self) -> Iterator[Function]:
        return iter(self._by_name.values())

    def __len__(self) -> int:
        return len(self._by_name)

    def openai(self) -> list[dict[str, Any]]:
        """For `tools=` in Chat Completions."""
        return [{"type": "function", "function": _declared(each, "parameters")} for each in self]

    def openai_responses(self) -> list[dict[str, Any]]:
        """For `tools=` in the Responses API. Not strict, because strict mode forbids optional arguments."""
        return [{"type": "function", **_declared(each, "parameters"), "strict": False} for each in self]

    def anthropic(self) -> list[dict[str, Any]]:
        """For `tools=` in the Messages API."""
        return [_declared(each, "input_schema") for each in self]


def _parameters(schema: Any) -> dict[str, Any]:
    """Both APIs refuse a whole request if one schema is not a plain object at the top.

    Alternatives there are shown as their merged properties. The gateway still checks calls against the real schema.
    """
    if not isinstance(schema, dict):
        schema = {"additionalProperties": True}
    properties, required = dict(schema.get("properties", {})), list(schema.get("required", []))
    for keyword in _COMBINATORS:
        for part in map(_parameters, schema.get(keyword, [])):
            for name, shape in part["properties"].items():
                if properties.setdefault(name, shape) != shape:
                    properties[name] = {"allOf" if keyword == "allOf" else "anyOf": [properties[name], shape]}
            if keyword == "allOf":
                required += [name for name in part.get("required", []) if name not in required]
    plain = {keyword: value for keyword, value in schema.items() if keyword not in (*_COMBINATORS, "enum", "not")}
    return {**plain, "type": "object", "properties": properties, **({"required": required} if required else {})}


def _declared(function: Function, schema_key: str) -> dict[str, Any]:
    return {"name": function.name, "description": function.description, schema_key: function.parameters}
