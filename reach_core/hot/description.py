"""Add the hot routes to the OpenAPI description that drf-spectacular generates."""

import http
import inspect
from typing import Any

import msgspec
from django.utils.module_loading import autodiscover_modules

from reach_core.errors import ErrorReply
from reach_core.hot.table import TABLE, HotRoute

_TOKEN_NAMES = {"tenant": "a tenant key", "agent": "an agent key", "lease": "a lease"}


def takes(tokens: tuple[str, ...]) -> str:
    return " or ".join(_TOKEN_NAMES[kind] for kind in tokens)


def add_hot_routes(result: dict[str, Any], **unused: Any) -> dict[str, Any]:
    autodiscover_modules("hot_api")
    routes = [route for route in TABLE if route.replies]
    shapes = [ErrorReply]
    for route in routes:
        shapes += route.replies.values()
        shapes += [shape for name, shape in route.parameters.items() if name not in ("request", "caller")]
    references, components = msgspec.json.schema_components(shapes, ref_template="#/components/schemas/{name}")
    schemas = dict(zip(shapes, references, strict=True))
    result.setdefault("components", {}).setdefault("schemas", {}).update(components)
    result["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    for route in routes:
        result["paths"].setdefault(route.path, {})[route.method.lower()] = _operation(route, schemas, components)
    for route in routes:
        if query := route.parameters.get("query"):
            result["components"]["schemas"].pop(query.__name__, None)
    for operations in result["paths"].values():
        for operation in operations.values():
            operation["responses"]["default"] = {"description": "An error", **_json(schemas[ErrorReply])}
    for component in result["components"]["schemas"].values():
        for field in component.get("properties", {}).values():
            # How drf-spectacular writes a nullable JSON field. Null matches both, and so would be invalid.
            if field.get("oneOf") == [{}, {"type": "null"}]:
                del field["oneOf"]
    return result


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}


def _operation(route: HotRoute, schemas: dict[Any, Any], components: dict[str, Any]) -> dict[str, Any]:
    summary, _, rest = (inspect.getdoc(route.handler) or "").partition("\n")
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": schemas[route.parameters[name]]}
        for name in route.pattern.groupindex
    ]
    if query := route.parameters.get("query"):
        described = components[query.__name__]
        parameters += [
            {"name": name, "in": "query", "required": name in described["required"], "schema": schema}
            for name, schema in described["properties"].items()
        ]
    parameters += [{"name": name, "in": "header", "schema": {"type": "string"}} for name in route.headers]

    def described_reply(status: int, shape: Any) -> Any:
        # A request can be refused with any such status before it reaches the handler.
        return schemas[shape] if status < 400 else {"anyOf": [schemas[shape], schemas[ErrorReply]]}

    operation: dict[str, Any] = {
        "operationId": route.handler.__name__,
        "summary": summary.rstrip("."),
        "description": rest.strip(),
        "tags": [route.tag],
        "parameters": parameters,
        "responses": {
            str(status): {"description": http.HTTPStatus(status).phrase, **_json(described_reply(status, shape))}
            for status, shape in route.replies.items()
        },
    }
    if route.tokens:
        operation["security"] = [{"token": []}]
        operation["description"] = f"{operation['description']}\n\nTakes {takes(route.tokens)}.".strip()
    if body := route.parameters.get("body"):
        operation["requestBody"] = {"required": True, **_json(schemas[body])}
    return operation
