"""What makes DRF's routes read and answer as the hot routes do."""

from typing import IO, Any

from django.core.exceptions import ValidationError
from django.http import Http404
from rest_framework import exceptions, pagination, parsers, renderers, serializers
from rest_framework.response import Response

from reach_core import errors, jsonio
from reach_core.hot.messages import parse_json
from reach_core.shapes import did_you_mean


class JSONParser(parsers.BaseParser):
    media_type = "application/json"

    def parse(self, stream: IO[Any], media_type: str | None = None, parser_context: Any = None) -> Any:
        return parse_json(stream.read())


class AlwaysJSON:
    """Content negotiation: `curl -d` labels JSON as a form, and JSON is all there is."""

    def select_parser(self, request: Any, parsers: list[Any]) -> Any:
        return parsers[0]

    def select_renderer(self, request: Any, renderers: list[Any], format_suffix: Any = None) -> Any:
        return renderers[0], renderers[0].media_type


class JSONRenderer(renderers.BaseRenderer):
    media_type = "application/json"
    format = "json"
    charset = None

    def render(self, data: Any, accepted_media_type: str | None = None, renderer_context: Any = None) -> bytes:
        return b"" if data is None else jsonio.dumps(data)


class NewestFirst(pagination.CursorPagination):
    ordering = "-pk"
    page_size = 100
    page_size_query_param = "limit"
    max_page_size = 1000

    def get_paginated_response(self, data: Any) -> Response:
        return Response({"results": data, "next": self.get_next_link()})

    def get_paginated_response_schema(self, schema: dict[str, Any]) -> dict[str, Any]:
        return {
            "type": "object",
            "required": ["results", "next"],
            "properties": {"results": schema, "next": {"type": ["string", "null"], "format": "uri"}},
        }


class StrictSerializer(serializers.Serializer):
    """A misspelt key is an error, never ignored."""

    def validate(self, values: dict[str, Any]) -> dict[str, Any]:
        for key in self.initial_data.keys() - self.fields.keys():
            writable = [name for name, field in self.fields.items() if not field.read_only]
            raise serializers.ValidationError(f"Unknown field `{key}`.{did_you_mean(key, writable)}")
        return values


def handle_exception(raised: Exception, context: Any) -> Response | None:
    error = _as_reach_error(raised)
    if error is None:
        return None
    headers = error.headers
    return Response(errors.ErrorReply(error.body), status=error.status, headers=headers)


def _as_reach_error(raised: Exception) -> errors.ReachError | None:
    match raised:
        case errors.ReachError():
            return raised
        case Http404():
            return errors.NotFound("There is no such thing, or it belongs to another tenant.")
        case ValidationError():
            return _invalid(raised.message_dict if hasattr(raised, "error_dict") else raised.messages)
        case exceptions.ValidationError():
            return _invalid(raised.detail)
        case exceptions.APIException():
            error = errors.ReachError(str(raised.detail), code=raised.default_code)
            error.status = raised.status_code
            return error
    return errors.StoreUnavailable() if isinstance(raised, errors.STORE_DOWN) else None


def _invalid(detail: Any) -> errors.InvalidRequest:
    problems = _problems(detail, "")
    message = " ".join(f"{p['path']}: {p['message']}" if p["path"] else p["message"] for p in problems)
    return errors.InvalidRequest(message, details=problems)


def _problems(detail: Any, path: str) -> list[dict[str, str]]:
    if isinstance(detail, dict):
        return [
            problem
            for key, inner in detail.items()
            for problem in _problems(inner, path if key in ("non_field_errors", "__all__") else f"{path}.{key}")
        ]
    if isinstance(detail, list):
        return [problem for inner in detail for problem in _problems(inner, path)]
    return [{"path": path.lstrip("."), "message": f"{detail}"}]
