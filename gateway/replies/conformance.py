"""A reply against its tool's `response_schema`: a warning and the declared defaults, never a refusal."""

import copy
from typing import Any

from registry import schema_parts, schemas
from registry.models.tools import Tool, per_tool

_NAMED = 3


@per_tool
def _validator(tool: Tool) -> schemas.Validator:
    return schemas.compile(tool.response_schema)


def check(tool: Tool, data: Any) -> list[str]:
    """The warnings. Defaults are filled in place. No value is quoted, since a rule may yet remove it."""
    try:
        validator = _validator(tool)
        if validator.is_valid(data):
            return []
        errors = list(validator.iter_errors(data))
    except schemas.TooLargeToExplain:
        errors = []
    except ValueError:
        return ["The reply could not be checked against the tool's response_schema."]
    problems = list(dict.fromkeys(map(_problem, errors[:100]))) or ["somewhere past its start"]
    more = "; and more" if len(problems) > _NAMED else ""
    warnings = [f"The reply departs from the tool's response_schema: {'; '.join(problems[:_NAMED])}{more}."]
    filled: dict[str, None] = {}
    _Defaults(tool.response_schema, filled).fill(data, (tool.response_schema,))
    if filled:
        warnings.append(f"Missing fields were given the schema's defaults: {', '.join(filled)[:200]}.")
    return warnings


def _problem(error: Any) -> str:
    named = set(error.evaluation_path)
    steps = ("[]" if isinstance(step, int) else f".{step}" if step in named else ".*" for step in error.instance_path)
    where = "".join(steps).removeprefix(".")[:100]
    where = f"`{where}`" if where else "the reply"
    keyword = error.schema_path[-1] if error.schema_path else "false"
    if keyword == "required" and hasattr(error.kind, "property"):
        return f"{where} lacks `{error.kind.property}`"
    if keyword == "type" and hasattr(error.kind, "types"):
        return f"{where} is not of type {' or '.join(error.kind.types)}"
    return f"{where} breaks `{keyword}`"


class _Defaults:
    def __init__(self, root: Any, filled: dict[str, None]) -> None:
        self._root = root
        self._filled = filled
        self._facets: dict[int, list[dict[str, Any]]] = {}

    def _certain(self, nodes: tuple[Any, ...]) -> list[dict[str, Any]]:
        for node in nodes:
            if id(node) not in self._facets:
                self._facets[id(node)] = schema_parts.facets(self._root, node, certain=True)
        return list({id(part): part for node in nodes for part in self._facets[id(node)]}.values())

    def fill(self, value: Any, nodes: tuple[Any, ...]) -> None:
        parts = self._certain(nodes)
        if type(value) is list:
            if inner := tuple(part["items"] for part in parts if "items" in part and "prefixItems" not in part):
                for item in value:
                    self.fill(item, inner)
        elif type(value) is dict:
            properties: dict[str, tuple[Any, ...]] = {}
            for part in parts:
                for name, node in part.get("properties", {}).items():
                    properties[name] = (*properties.get(name, ()), node)
            for name, inner in properties.items():
                if name in value:
                    if type(value[name]) in (dict, list):
                        self.fill(value[name], inner)
                elif defaults := [part["default"] for part in self._certain(inner) if "default" in part]:
                    value[name] = copy.deepcopy(defaults[0])
                    self._filled[name] = None
