"""Work out one operation's arguments, and where each goes in the request."""

from collections.abc import Collection
from typing import Any

from gateway import bodies
from gateway.openapi import swagger
from gateway.openapi.description import Description, Operation, Unusable, is_true, plain, typed
from gateway.openapi.translation import Translator
from reach_core.jsonio import as_text
from registry import schema_parts
from registry.tool_rules import FRAMING_HEADERS, PLACEHOLDER, STYLES

_LOCATIONS = ("path", "query", "header", "cookie")  # Of two namesakes, the first keeps the plain name.
# OpenAPI has parameters ignore the first three. A model never chooses the others.
_IGNORED_HEADERS = frozenset(["accept", "content-type", "authorization", "host", *FRAMING_HEADERS])
_SCALARS = frozenset(["string", "integer", "number", "boolean", "null"])
_FLAT = frozenset(
    "type properties required additionalProperties unevaluatedProperties description default deprecated format".split()
)
_FILE_NOTE = "A file: its text, or for other content a URL like data:image/png;name=logo.png;base64,iVBOR..."


class Signature:
    def __init__(
        self, description: Description, translator: Translator, operation: Operation, without: Collection[str]
    ) -> None:
        self._description = description
        self._translator = translator
        self._without = without
        self._properties: dict[str, Any] = {}
        self._required: list[str] = []
        self._rules: dict[str, Any] = {"additionalProperties": False}
        self._places: dict[str, dict[str, Any]] = {}
        self._body: dict[str, Any] = {}

        parameters, body = self._inputs(operation)
        for parameter in sorted(parameters, key=lambda parameter: _LOCATIONS.index(parameter["in"])):
            self._add_parameter(parameter)
        if body:
            self._add_body(body)
        elif operation.method in ("POST", "PUT", "PATCH"):
            self._body["optional_body"] = True
        required = {"required": self._required} if self._required else {}
        self.schema = translator.self_contained(
            {"type": "object", "properties": self._properties, **required, **self._rules}
        )
        self.layout = {**({"arguments": self._places} if self._places else {}), **self._body}

    def _inputs(self, operation: Operation) -> tuple[list[dict[str, Any]], dict[str, Any]]:
        description = self._description
        locations = (*_LOCATIONS, "body", "formData") if description.is_swagger else _LOCATIONS
        in_path = PLACEHOLDER.findall(operation.path.partition("#")[0])
        found = {("path", name): {"in": "path", "name": name, "schema": {"type": "string"}} for name in in_path}
        for holder in (operation.path_item, operation.source):
            for listed in typed(holder.get("parameters"), list, "`parameters`"):
                parameter = description.follow(listed, "A parameter")
                if parameter.get("name") in (None, ""):
                    raise Unusable("A parameter has no `name`.")
                name, location = as_text(parameter["name"]), parameter.get("in", "")
                if location not in locations:
                    given = f", not `{as_text(location)[:40]}`" if location else ""
                    raise Unusable(f"The parameter `{name}` needs `in` to be one of {', '.join(locations)}{given}.")
                found[location, name.lower() if location == "header" else name] = {**parameter, "name": name}
        secrets = self._secrets()
        parameters = [
            parameter
            for (location, name), parameter in found.items()
            if (name in in_path if location == "path" else parameter["name"] not in self._without)
            and (location, name) not in secrets
            and not (location == "header" and name in _IGNORED_HEADERS)
        ]
        if description.is_swagger:
            consumes = operation.source.get("consumes", description.document.get("consumes"))
            return swagger.upgrade(parameters, typed(consumes, list, "`consumes`"))
        return parameters, description.follow(operation.source.get("requestBody"), "`requestBody`")

    def _secrets(self) -> set[tuple[str, str]]:
        """The parameters that carry an API key, which is the credential's job."""
        document = self._description.document
        schemes = document.get("securityDefinitions") or schema_parts.descend(
            document, ["components", "securitySchemes"]
        )
        keys = [scheme for scheme in (schemes or {}).values() if scheme.get("type") == "apiKey" and "name" in scheme]
        return {(key.get("in"), key["name"].lower() if key.get("in") == "header" else key["name"]) for key in keys}

    def _add(
        self, name: str, schema: Any, place: dict[str, Any], *, required: bool, default_place: bool = False
    ) -> str:
        """Return the argument's name, which is the parameter's own unless that is taken."""
        argument = name
        while argument in self._properties:
            argument = f"{place['in']}_{argument}"
        self._properties[argument] = schema
        if required:
            self._required.append(argument)
        if argument != name:
            self._places[argument] = {**place, "name": name}
        elif len(place) > 1 or not default_place:
            self._places[argument] = place
        return argument

    def _add_parameter(self, parameter: dict[str, Any]) -> None:
        location = parameter["in"]
        place = {"in": location}
        if content := typed(parameter.get("content"), dict, "`content`"):
            place["content_type"], media = next(iter(content.items()))
            schema = self._described(typed(media, dict, "A media type").get("schema"), parameter)
        else:
            schema = _without_null(self._described(parameter.get("schema"), parameter))
            if schema.get("type") == "array" and not schema.get("minItems"):
                schema["minItems"] = 1  # No style can write an empty list.
                if schema.get("default") == []:
                    del schema["default"]
            style = parameter.get("style", STYLES[location][0])
            if location == "path" or not self._types(schema) <= _SCALARS:
                if style != "simple":
                    place["style"] = style
                if "explode" in parameter:
                    place["explode"] = is_true(parameter["explode"])
        required = location == "path" or is_true(parameter.get("required"))
        self._add(parameter["name"], schema, place, required=required, default_place=location == "path")

    def _described(self, source: Any, holder: dict[str, Any]) -> dict[str, Any]:
        schema = self._translator.translate(source)
        schema = schema if isinstance(schema, dict) else {"allOf": [schema]}
        text = plain(holder.get("description"))
        return {**schema, "description": text} if text else schema

    def _types(self, schema: Any, depth: int = 5) -> set[str]:
        flat = self._translator.flattened(schema)
        if "type" in flat:
            return set(flat["type"]) if isinstance(flat["type"], list) else {flat["type"]}
        if depth and (forms := flat.get("anyOf") or flat.get("oneOf")):
            return {kind for form in forms for kind in self._types(form, depth - 1)}
        return {"object"} if "properties" in flat else {"any"}

    def _add_body(self, body: dict[str, Any]) -> None:
        content = typed(body.get("content"), dict, "`content`")
        if not content:
            raise Unusable("The request body has no `content`.")
        translated = {
            kind: self._described(typed(m, dict, "A media type").get("schema"), {}) for kind, m in content.items()
        }
        offered = min(content, key=lambda kind: _rank(kind, self._types(translated[kind])))
        schema = translated[offered]
        flat = self._translator.flattened(schema)
        is_file = _is_file(flat)
        content_type = bodies.JSON if "*" in offered and not is_file else offered
        kind = bodies.essence(content_type)
        required = is_true(body.get("required"))
        self._body["content_type"] = content_type

        is_form = kind == bodies.FORM or kind.startswith("multipart/")
        encoding = typed((content[offered] or {}).get("encoding"), dict, "`encoding`")
        fields = {
            name: self._field(rule, typed(encoding.get(name), dict, "An encoding"), kind)
            for name, rule in (self._form_fields(flat) if is_form else {}).items()
        }
        if not (is_form or bodies.is_json(kind)):
            is_file = is_file or not _is_text(kind)
            note = _FILE_NOTE if is_file else f"The request's body, as {kind} text."
            if self._types(schema) != {"string"}:
                schema = {"type": "string", "description": _shape_note(flat)}
            schema = _noted(schema, note)
        elif flat.get("properties") and flat.keys() <= _FLAT and self._types(flat) - {"null"} == {"object"}:
            self._spread(flat, fields, required)
            return
        elif flat.keys() <= _FLAT and flat.get("additionalProperties") is False:
            return  # Only `{}` fits.
        else:
            is_file = False
            schema = {"type": "object", **schema} if is_form and "type" not in flat else schema
            if fields := {name: place for name, place in fields.items() if len(place) > 1}:
                self._body["fields"] = fields
        place = {"in": "body", "file": True} if is_file else {"in": "body"}
        schema = _noted(schema, plain(body.get("description")))
        self._body["body"] = self._add("body", schema, place, required=required, default_place=True)

    def _form_fields(self, flat: dict[str, Any]) -> dict[str, Any]:
        forms = [self._translator.flattened(form) for form in [*flat.get("anyOf", []), *flat.get("oneOf", [])]]
        return {name: rule for form in [*forms, flat] for name, rule in form.get("properties", {}).items()}

    def _field(self, rule: Any, encoding: dict[str, Any], kind: str) -> dict[str, Any]:
        """How one field of a form is written."""
        place: dict[str, Any] = {"in": "body"}
        flat = self._translator.flattened(rule)
        declared = str(encoding.get("contentType") or "").partition(",")[0].strip()
        if kind != bodies.FORM and (_is_file(flat) or _is_file(self._translator.flattened(flat.get("items", {})))):
            place["file"] = True
        elif encoding.keys() & {"style", "explode"} and not self._types(rule) <= _SCALARS:
            return {**place, "style": "form", **{key: encoding[key] for key in ("style", "explode") if key in encoding}}
        elif kind == bodies.FORM and not declared:
            types = self._types(rule) - {"null"}
            declared = bodies.JSON if types == {"object"} else ""
            if "array" in types and not self._types(flat.get("items", {})) <= _SCALARS:
                place["style"] = "form"
        return {**place, "content_type": declared} if declared and "*" not in declared else place

    def _spread(self, flat: dict[str, Any], fields: dict[str, dict[str, Any]], required: bool) -> None:
        """Make each property of the body an argument."""
        needed = [name for name in flat.get("required", []) if name not in self._without]
        names = {}
        for name, rule in {**dict.fromkeys(needed, True), **flat["properties"]}.items():
            if name in self._without:
                continue
            place = fields.get(name, {"in": "body"})
            if fields and isinstance(rule, dict):
                rule = _without_null(_noted(rule, _FILE_NOTE) if place.get("file") else rule)
            names[name] = self._add(name, rule, place, required=required and name in needed, default_place=True)
        self._rules["additionalProperties"] = flat.get("additionalProperties", False)
        if not required:
            self._body["optional_body"] = True
            if needed:
                self._rules["dependentRequired"] = {name: [names[n] for n in needed] for name in names.values()}


def _is_text(kind: str) -> bool:
    return kind.startswith("text/") or kind.endswith(("xml", "yaml", "ndjson", "jsonl", "graphql"))


def _rank(content_type: str, types: set[str]) -> tuple[int, bool]:
    """Lower is better. Some descriptions offer JSON Patch, which is a list, with the schema of an object."""
    kind = bodies.essence(content_type)
    order = [
        kind == bodies.JSON,
        bodies.is_json(kind) and ("json-patch" not in kind or "array" in types),
        kind == bodies.FORM,
        kind == bodies.MULTIPART,
        "*" in kind,
        True,
    ]
    return order.index(True), "*" in kind


def _is_file(schema: dict[str, Any]) -> bool:
    if "contentEncoding" in schema:
        return schema["contentEncoding"] == "binary"
    return schema.get("format") == "binary" or not bodies.is_json(schema.get("contentMediaType", bodies.JSON))


def _noted(schema: dict[str, Any], note: str) -> dict[str, Any]:
    text = " ".join(dict.fromkeys(filter(None, [schema.get("description"), note])))
    return {**schema, "description": text} if text else schema


def _shape_note(flat: dict[str, Any]) -> str:
    return f"Its fields are {', '.join(flat['properties'])}." if flat.get("properties") else ""


def _without_null(schema: dict[str, Any]) -> dict[str, Any]:
    """Only JSON can carry a null. Elsewhere, leaving the argument out means the same."""
    schema = dict(schema)
    for key, null in (("type", "null"), ("enum", None), ("anyOf", {"type": "null"}), ("oneOf", {"type": "null"})):
        if isinstance(schema.get(key), list) and (rest := [item for item in schema[key] if item != null]):
            schema[key] = rest[0] if key == "type" and len(rest) == 1 else rest
    if schema.get("default", "") is None:
        del schema["default"]
    return schema
