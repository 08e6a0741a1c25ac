"""The schema that a model is shown."""

from typing import Any

from registry import schema_parts
from registry.models import Tool
from registry.models.tools import per_tool
from registry.tool_rules import path_arguments


@per_tool
def full_schema(tool: Tool) -> dict[str, Any]:
    """The request schema as an object schema that requires whatever the endpoint needs."""
    schema = {"type": "object", **(tool.request_schema or {})}
    schema["type"] = "object"
    needed = list(path_arguments(tool.endpoint, tool.layout).values()) if tool.kind == Tool.Kind.HTTP else []
    if not needed:
        return schema
    declared = schema_parts.property_names(schema, schema)
    if missing := [name for name in needed if name not in declared]:
        if schema_parts.allows_unnamed(schema):
            schema.setdefault("additionalProperties", True)
        scalar = {"type": ["string", "number", "boolean"]}
        schema["properties"] = {**dict.fromkeys(missing, scalar), **schema.get("properties", {})}
    schema["required"] = list(dict.fromkeys([*schema.get("required", []), *needed]))
    return schema


@per_tool
def visible_schema(tool: Tool) -> dict[str, Any]:
    """An object schema without the fixed arguments. It is shared, so treat it as read-only."""
    schema = full_schema(tool)
    if tool.fixed:
        schema = _without(schema, schema, set(tool.fixed), ())
    return schema if "properties" in schema else {**schema, "properties": {}}


def _without(root: dict[str, Any], node: Any, hidden: set[str], inside: tuple[str, ...]) -> Any:
    if not isinstance(node, dict):
        return node
    node = dict(node)
    # The target may describe nested values too, so it is copied here and left as it is there.
    target = schema_parts.resolve(root, node.get("$ref", ""))
    if isinstance(target, dict) and target is not root and node["$ref"] not in inside:
        inside = (*inside, node.pop("$ref"))
        node["allOf"] = [target, *node.get("allOf", [])]
    if "properties" in node:
        node["properties"] = {name: part for name, part in node["properties"].items() if name not in hidden}
    if "required" in node:
        node["required"] = [name for name in node["required"] if name not in hidden]
    for keyword in ("allOf", "anyOf", "oneOf"):
        if keyword in node:
            node[keyword] = [_without(root, part, hidden, inside) for part in node[keyword]]
    for keyword in ("then", "else"):
        if keyword in node:
            node[keyword] = _without(root, node[keyword], hidden, inside)
    return node
