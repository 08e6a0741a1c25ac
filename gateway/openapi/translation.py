"""Translate a description's schemas into self-contained JSON Schema 2020-12, as they apply to a request."""

import functools
import re
from collections.abc import Iterator
from typing import Any

from gateway.arguments import readings
from gateway.openapi.description import Description, is_true, typed
from reach_core import jsonio
from reach_core.jsonio import as_text
from registry import schema_parts, schemas

# Past this size, the descriptions inside `$defs` are left out: a model reads the schema in every prompt.
BRIEF_FROM_BYTES = 32_000
_INLINE_BYTES = 600
_COPIED = frozenset(
    "type enum const default description deprecated format pattern required dependentRequired multipleOf minimum "
    "maximum exclusiveMinimum exclusiveMaximum minLength maxLength minItems maxItems uniqueItems minContains "
    "maxContains minProperties maxProperties contentEncoding contentMediaType".split()
)
_NUMBERS = frozenset(key for key in _COPIED if key.startswith(("min", "max", "exclusive", "multiple", "unique")))
_MAPS = ("properties", "patternProperties", "dependentSchemas")
_NOTES = frozenset(["description", "default", "deprecated", "format"])


class Translator:
    """Each named schema is translated once for the whole description. What it returns is shared: do not change it."""

    def __init__(self, description: Description) -> None:
        self._description = description
        self._names: dict[str, str] = {}  # By reference.
        self._references: dict[str, str] = {}  # By name under `$defs`.
        self._definitions: dict[str, tuple[Any, list[str], int]] = {}
        self._brief: dict[str, Any] = {}
        self._inlined: dict[str, Any] = {}
        self.bad_patterns: set[str] = set()

    def translate(self, node: Any) -> Any:
        if isinstance(node, bool):
            return node
        node = typed(node, dict, "A schema")
        schema = {key: value for key, value in node.items() if key in _COPIED}
        for key in [key for key in node if key in _MAPS]:
            schema[key] = {name: self.translate(part) for name, part in typed(node[key], dict, f"`{key}`").items()}
        for key in [key for key in node if key in schemas.SCHEMA_VALUES]:
            part = node[key]
            schema[key] = [self.translate(item) for item in part] if isinstance(part, list) else self.translate(part)
        self._modernise(node, schema)
        if ("oneOf" in node) != ("anyOf" in node):
            self._settle_forms(node, schema, "oneOf" if "oneOf" in node else "anyOf")
        extensible = "discriminator" in node and not node.keys() & {"oneOf", "anyOf"}  # Its subtypes add properties.
        if extensible or node.get("x-kubernetes-preserve-unknown-fields"):
            schema.setdefault("additionalProperties", True)
        if "properties" in schema or "required" in schema:
            self._settle_properties(node, schema)
        if "$ref" in node:
            schema = self._refer(node["$ref"], schema)
        return _or_null(schema) if is_true(node.get("nullable")) or is_true(node.get("x-nullable")) else schema

    def _modernise(self, node: dict[str, Any], schema: dict[str, Any]) -> None:
        for key in schema.keys() & _NUMBERS:
            if isinstance(schema[key], str) and (reading := readings.as_type(schema[key], ["number", "boolean"])):
                schema[key] = reading.value
        for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
            if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
                schema[exclusive] = schema.pop(bound)
        if schema.get("type") == "file":
            schema.update(type="string", format="binary")
        if schema.get("format") == "int-or-string" or node.get("x-kubernetes-int-or-string"):
            schema["type"] = ["integer", "string"]
        if isinstance(schema.get("items"), list):
            schema["prefixItems"] = schema.pop("items")
        if schema.get("type") == "string" and isinstance(schema.get("enum"), list):
            schema["enum"] = [value if value is None else as_text(value) for value in schema["enum"]]
        if "pattern" in schema and not _is_pattern(as_text(schema["pattern"])):
            self.bad_patterns.add(as_text(schema.pop("pattern")))
        if "description" in schema:
            if text := as_text(schema["description"] or "").strip():
                schema["description"] = text
            else:
                del schema["description"]

    def _settle_forms(self, node: dict[str, Any], schema: dict[str, Any], keyword: str) -> None:
        """Descriptions often say `oneOf` of forms that overlap, which read to the letter no value could satisfy."""
        sources = typed(node[keyword], list, f"`{keyword}`")
        if tag := schema_parts.descend(node, ["discriminator", "propertyName"]):
            mapping = node["discriminator"].get("mapping") or {}
            forms = zip(sources, schema.pop(keyword), strict=True)
            schema["anyOf"] = [self._tagged(source, form, tag, mapping) for source, form in forms]
        elif sum(map(self._takes_any_object, sources)) > 1 or _has_twins(schema[keyword]):
            schema["anyOf"] = schema.pop(keyword)

    def _tagged(self, source: dict[str, Any], form: Any, tag: str, mapping: dict[str, str]) -> Any:
        """A form with the values of the discriminator that choose it, unless it lists them itself."""
        rules = [rule for part in self._bases(source) for rule in self._bases(part.get("properties", {}).get(tag))]
        if "$ref" not in source:
            return form
        name = source["$ref"].rpartition("/")[2]
        values = [value for value, target in mapping.items() if target in (source["$ref"], name)]
        if not values and any("enum" in rule or "const" in rule for rule in rules):
            return form
        if any(rule.get("type", "string") != "string" for rule in rules):
            return form
        return {"allOf": [form, {"properties": {tag: {"enum": values or [name]}}, "required": [tag]}]}

    def _takes_any_object(self, source: Any) -> bool:
        parts = self._bases(source)
        if any(part.get("required") or part.get("additionalProperties") is False for part in parts):
            return False
        return any("properties" in part for part in schema_parts.facets(self._description.document, source))

    def _settle_properties(self, node: dict[str, Any], schema: dict[str, Any]) -> None:
        """Leave out what only replies hold, and gather `required: true` from the properties that say it."""
        properties = {name: part for name, part in (node.get("properties") or {}).items() if isinstance(part, dict)}
        listed = schema.pop("required", [])
        required = [as_text(name) for name in listed] if isinstance(listed, list) else []
        required += [name for name, part in properties.items() if is_true(part.get("required"))]
        read_only = {name for name, part in properties.items() if self._is_read_only(part)}
        if read_only:
            schema["properties"] = {name: part for name, part in schema["properties"].items() if name not in read_only}
        for name in set(required) - properties.keys():
            inherited = [schema_parts.descend(part, ["properties", name]) for part in self._bases(node)]
            if any(isinstance(part, dict) and self._is_read_only(part) for part in inherited):
                read_only.add(name)
        if required := [name for name in dict.fromkeys(required) if name not in read_only]:
            schema["required"] = required

    def _bases(self, node: Any) -> list[dict[str, Any]]:
        return schema_parts.facets(self._description.document, node, certain=True)

    def _is_read_only(self, node: dict[str, Any]) -> bool:
        return any(is_true(part.get("readOnly")) for part in self._bases(node))

    def _refer(self, reference: Any, beside: dict[str, Any]) -> Any:
        target = self._description.target(reference)
        if not self._description.version.startswith(("3.1", "3.2")):  # Before 3.1, rules beside a `$ref` do not count.
            beside = {key: value for key, value in beside.items() if key in _NOTES}
        if reference not in self._inlined:
            text = jsonio.dumps(target)
            small = len(text) <= _INLINE_BYTES and b'"$ref"' not in text
            self._inlined[reference] = self.translate(target) if small else None
        if isinstance(self._inlined[reference], dict) and beside.keys() <= _NOTES:
            return {**self._inlined[reference], **beside}
        if reference not in self._names:
            name = re.sub(r"[^\w.-]", "_", reference.rpartition("/")[2], flags=re.ASCII)
            while name in self._references:
                name += "_"
            self._names[reference], self._references[name] = name, reference
        return {"$ref": f"#/$defs/{self._names[reference]}", **beside}

    def _definition(self, name: str) -> tuple[Any, list[str], int]:
        if name not in self._definitions:
            schema = self.translate(self._description.target(self._references[name]))
            self._definitions[name] = schema, list(dict.fromkeys(_uses(schema))), len(jsonio.dumps(schema))
        return self._definitions[name]

    def flattened(self, schema: Any) -> dict[str, Any]:
        """The same rules with the outermost `$ref` and `allOf` merged in, where they merge without a change."""
        parts, seen = [schema], set()
        merged: dict[str, Any] = {}
        for part in parts:
            if not isinstance(part, dict):
                return {"allOf": [schema]}
            for key, value in part.items():
                if key == "$ref" and value not in seen:
                    seen.add(value)
                    parts.append(self._definition(value.rpartition("/")[2])[0])
                elif key == "allOf":
                    parts += typed(value, list, "`allOf`")
                elif key == "properties":
                    known = merged.setdefault(key, {})
                    for name, rule in value.items():
                        known[name] = rule if known.get(name, rule) == rule else {"allOf": [known[name], rule]}
                elif key == "required":
                    merged[key] = list(dict.fromkeys([*merged.get(key, []), *value]))
                elif key == "type" and {as_text(value), as_text(merged.get(key))} == {"object", '["object","null"]'}:
                    merged[key] = "object"
                elif key != "$ref" and merged.setdefault(key, value) != value and key not in _NOTES:
                    return schema
        return merged

    def self_contained(self, schema: dict[str, Any]) -> dict[str, Any]:
        names = list(dict.fromkeys(_uses(schema)))
        known, size = set(names), 0
        for name in names:
            _, uses, more = self._definition(name)
            size += more
            names += [used for used in uses if used not in known]
            known.update(uses)
        if not names:
            return schema
        if size < BRIEF_FROM_BYTES:
            return {**schema, "$defs": {name: self._definition(name)[0] for name in names}}
        for name in known - self._brief.keys():
            self._brief[name] = _without_descriptions(self._definition(name)[0])
        return {**schema, "$defs": {name: self._brief[name] for name in names}}


@functools.lru_cache(maxsize=1000)
def _is_pattern(pattern: str) -> bool:
    try:
        schemas.compile({"pattern": pattern})
    except schemas.InvalidSchema:
        return False
    return True


def _has_twins(forms: list[Any]) -> bool:
    rules = {jsonio.dumps(_without_descriptions(form), sort_keys=True) for form in forms}
    return len(rules) < len(forms)


def _or_null(schema: dict[str, Any]) -> dict[str, Any]:
    if schema.keys() & {"$ref", "allOf", "anyOf", "oneOf", "const"}:
        notes = {key: value for key, value in schema.items() if key in _NOTES}
        return {"anyOf": [{key: schema[key] for key in schema if key not in notes}, {"type": "null"}], **notes}
    schema = dict(schema)
    if isinstance(schema.get("type"), str) and schema["type"] != "null":
        schema["type"] = [schema["type"], "null"]
    if isinstance(schema.get("enum"), list) and None not in schema["enum"]:
        schema["enum"] = [*schema["enum"], None]
    return schema


def _uses(schema: Any) -> Iterator[str]:
    """The names under `$defs` that a schema refers to."""
    queue = [schema]
    for node in queue:
        if isinstance(node, list):
            queue += node
        elif isinstance(node, dict):
            for key, value in node.items():
                if key == "$ref":
                    yield value.rpartition("/")[2]
                elif key in _MAPS:
                    queue += value.values()
                elif key in schemas.SCHEMA_VALUES:
                    queue.append(value)


def _without_descriptions(node: Any) -> Any:
    if isinstance(node, list):
        return [_without_descriptions(item) for item in node]
    if not isinstance(node, dict):
        return node
    brief = {key: value for key, value in node.items() if key != "description"}
    for key, value in brief.items():
        if key in _MAPS:
            brief[key] = {name: _without_descriptions(part) for name, part in value.items()}
        elif key in schemas.SCHEMA_VALUES:
            brief[key] = _without_descriptions(value)
    return brief
