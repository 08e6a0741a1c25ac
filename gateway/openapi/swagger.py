"""Restate Swagger 2.0's parameters in OpenAPI 3's terms."""

from typing import Any

from gateway import bodies
from gateway.openapi.description import is_true

_STYLES = {"ssv": "spaceDelimited", "pipes": "pipeDelimited", "tsv": "tabDelimited"}


def upgrade(parameters: list[dict[str, Any]], consumes: list[str]) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """The parameters that are not in the body, and the request body."""
    body = next((parameter for parameter in parameters if parameter["in"] == "body"), None)
    fields = [parameter for parameter in parameters if parameter["in"] == "formData"]
    others = [
        {**parameter, "schema": _schema(parameter), **_style(parameter)}
        for parameter in parameters
        if parameter["in"] not in ("body", "formData")
    ]
    if body:
        media = {"schema": body.get("schema")}
        return others, {**body, "content": dict.fromkeys(consumes or [bodies.JSON], media)}
    if not fields:
        return others, {}
    kinds = {bodies.essence(kind) for kind in consumes}
    multipart = any(field.get("type") == "file" for field in fields) or kinds & {bodies.FORM, bodies.MULTIPART} == {
        bodies.MULTIPART
    }
    required = [field["name"] for field in fields if is_true(field.get("required"))]
    media = {
        "schema": {"type": "object", "properties": {f["name"]: _schema(f) for f in fields}, "required": required},
        "encoding": {field["name"]: _style(field) for field in fields},
    }
    return others, {"required": bool(required), "content": {bodies.MULTIPART if multipart else bodies.FORM: media}}


def _schema(parameter: dict[str, Any]) -> dict[str, Any]:
    """A parameter holds its schema's keywords itself."""
    return parameter.get("schema") or {key: value for key, value in parameter.items() if key != "required"}


def _style(parameter: dict[str, Any]) -> dict[str, Any]:
    if parameter.get("type") != "array":
        return {}
    written = parameter.get("collectionFormat", "csv")
    return {"explode": written == "multi", **({"style": _STYLES[written]} if written in _STYLES else {})}
