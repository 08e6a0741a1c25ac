"""What a tool's fields must satisfy, alone and together, before it is saved."""

import re
from collections.abc import Iterator
from typing import Any, Literal

import msgspec
from django.core.exceptions import ValidationError

from reach_core.jsonio import as_text
from reach_core.shapes import Shape, did_you_mean
from registry import schema_parts, schemas

PLACEHOLDER = re.compile(r"\{([^{}/]+)\}")
HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
NOT_IN_HEADER = re.compile("[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")
FRAMING_HEADERS = frozenset(["content-length", "transfer-encoding", "connection", "upgrade"])
TENANT, USER = "{tenant}", "{user_id}"  # As values of fixed arguments.

Style = Literal["simple", "label", "matrix", "form", "spaceDelimited", "pipeDelimited", "tabDelimited", "deepObject"]
_DELIMITED = ("spaceDelimited", "pipeDelimited", "tabDelimited")
STYLES: dict[str, tuple[str, ...]] = {  # The first is the default.
    "path": ("simple", "label", "matrix", *_DELIMITED),
    "query": ("form", "deepObject", *_DELIMITED),
    "header": ("simple", *_DELIMITED),
    "cookie": ("form",),
    "body": ("form", "deepObject", *_DELIMITED),
}

_SEPARATORS = re.compile(r"(?<=[^\W_])[\s_.-]+(?=[^\W_])")
_LIKE_A_VARIABLE = re.compile(r"\{+\s*\$?[\w.]+\s*\}+|\$\{?(tenant|user)\w*\}?")


class Placement(Shape):
    """Where one argument goes, in OpenAPI's terms."""

    location: Literal["path", "query", "header", "cookie", "body"] = msgspec.field(name="in", default="query")
    name: str | None = None  # If the upstream's name differs from the argument's.
    style: Style | None = None
    explode: bool | None = None
    content_type: str | None = None  # A JSON type sends the value as JSON text.
    file: bool = False


class Layout(Shape):
    arguments: dict[str, Placement] = {}
    content_type: str | None = None  # The body's.
    body: str | None = None  # The argument that is the whole body.
    fields: dict[str, Placement] = {}  # How that argument's keys are written, if the body is a form.
    optional_body: bool = False  # With nothing to put in it, no body is sent.


def folded(word: str) -> str:
    """A name or enum value without its case and separators. `-date` stays apart from `date`, and `1-2` from `12`."""

    def join(gap: re.Match[str]) -> str:
        between_digits = gap.string[gap.start() - 1].isdigit() and gap.string[gap.end()].isdigit()
        return re.sub(r"[\s_]", "-", gap[0]) if between_digits else ""

    return _SEPARATORS.sub(join, word.strip().casefold())


def validate_schema(schema: Any) -> None:
    try:
        schemas.check(schema)
    except schemas.InvalidSchema as error:
        raise ValidationError(str(error)) from None


def validate_request_schema(schema: Any) -> None:
    validate_schema(schema)
    kinds = schema.get("type", "object") if isinstance(schema, dict) else ()
    if "object" not in kinds:
        raise ValidationError("Arguments are an object, so the schema needs `type: object`.")
    if "$ref" in schema or "type" in schema or "properties" in schema:
        return
    for name, value in schema.items():
        if name not in schemas.SCHEMA_VALUES | schemas.SCHEMA_MAPS and isinstance(value, dict) and "type" in value:
            raise ValidationError(f"`{name}` is not a JSON Schema keyword. Arguments go under `properties`.")


def validate_headers(headers: dict[str, str]) -> None:
    for name, value in headers.items():
        if not HEADER_NAME.fullmatch(name):
            raise ValidationError(f"{name!r} is not a valid header name.")
        if name.lower() in FRAMING_HEADERS:
            raise ValidationError(f"The gateway sets `{name}` itself.")
        if NOT_IN_HEADER.search(value):
            raise ValidationError(f"The value of `{name}` holds a line break or a control character.")


def validate_endpoint(endpoint: str) -> None:
    if re.match(r"[^/]*//[^/?#]*[{}]", endpoint):
        raise ValidationError("A {name} may stand in the path or the query, but not in the host.")
    if re.search("[{}]", PLACEHOLDER.sub("", endpoint)):
        raise ValidationError("A brace is unmatched or doubled. Write an argument as {name}.")


def path_arguments(endpoint: str, layout: dict[str, Any] | None) -> dict[str, str]:
    """The argument that fills each {name} of the endpoint."""
    placed = (layout or {}).get("arguments", {})
    renamed = {place.get("name") or name: name for name, place in placed.items() if place.get("in") == "path"}
    return {name: renamed.get(name, name) for name in PLACEHOLDER.findall(endpoint.partition("#")[0])}


def endpoint_problems(endpoint: str, layout: dict[str, Any], schema: Any, fixed: dict[str, Any]) -> Iterator[str]:
    known = [*schema_parts.property_names(schema, schema), *fixed]
    for name in path_arguments(endpoint, layout).values():
        if name not in known and not schema_parts.allows_unnamed(schema):
            yield f"{{{name}}} is neither a property of the request schema nor fixed.{did_you_mean(name, known)}"


def layout_problems(endpoint: str, layout: dict[str, Any], schema: Any, fixed: dict[str, Any]) -> Iterator[str]:
    parsed = msgspec.convert(layout, Layout)
    known = [*schema_parts.property_names(schema, schema), *fixed]
    for name in [*parsed.arguments, *filter(None, [parsed.body])]:
        if name not in known and not schema_parts.allows_unnamed(schema) and not parsed.body:
            yield f"`{name}` is neither a property of the request schema nor fixed.{did_you_mean(name, known)}"
    for name, place in parsed.arguments.items():
        sent_as = place.name or name
        if place.style and place.style not in STYLES[place.location]:
            yield f"`{name}`: the styles in a {place.location} are {', '.join(STYLES[place.location])}."
        if place.location == "path" and f"{{{sent_as}}}" not in endpoint:
            yield f"`{name}` goes in the path, but the endpoint has no {{{sent_as}}}."
        if place.location == "header" and (not HEADER_NAME.fullmatch(sent_as) or sent_as.lower() in FRAMING_HEADERS):
            yield f"An argument cannot set the header {sent_as!r}."
    for content_type in [parsed.content_type, *(place.content_type for place in parsed.arguments.values())]:
        if content_type and ("/" not in content_type or NOT_IN_HEADER.search(content_type)):
            yield f"{content_type!r} is not a media type."


def synonym_problems(synonyms: dict[str, dict[str, list[str]]], schema: Any) -> Iterator[str]:
    for path, table in synonyms.items():
        parts = schema_parts.facets_at(schema, path.split(".")) + schema_parts.facets_at(schema, [path])
        values = [as_text(value) for value in schema_parts.options_in(parts)]
        if not values:
            hint = "" if parts else did_you_mean(path, schema_parts.property_names(schema, schema))
            yield f"`{path}` is not an argument with an enum in the request schema.{hint}"
            continue
        meanings: dict[str, str] = {}
        for value, words in table.items():
            if value not in values:
                yield f"`{value}` is not a value of `{path}`, which takes {', '.join(values[:20])}."
            for word in words:
                if meanings.setdefault(folded(word), value) != value:
                    yield f"`{path}`: `{word}` stands for both `{meanings[folded(word)]}` and `{value}`."


def fixed_problems(fixed: dict[str, Any], schema: Any) -> Iterator[str]:
    declared = schema_parts.property_names(schema, schema)
    for name, value in fixed.items():
        # A misspelt name would leave the real argument in the model's hands.
        twin = [other for other in declared if folded(other) == folded(name) and other not in fixed]
        if twin and name not in declared:
            yield f"The request schema calls `{name}` `{twin[0]}`."
        if name not in declared and name.partition(".")[0] in declared:
            yield f"`{name}`: only a whole argument can be fixed, not a part of `{name.partition('.')[0]}`."
        for text in strings_in(value):
            if text not in (TENANT, USER) and _LIKE_A_VARIABLE.fullmatch(text):
                yield f"`{name}`: `{text}` stands for nothing. Use `{TENANT}`, `{USER}` or a constant."
    constants = {name: value for name, value in fixed.items() if not {TENANT, USER} & set(strings_in(value))}
    if constants and schema:
        for error in schemas.compile(schema).iter_errors(constants):
            if error.instance_path:
                yield f"`{error.instance_path[0]}` does not fit the request schema: {error.message[:200]}."


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)
