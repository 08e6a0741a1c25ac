"""Between a task's input or result, which is any JSON value, and the parts of an A2A message."""

import base64
import contextlib
from decimal import Decimal
from typing import Any

from reach_core import jsonio

Json = dict[str, Any]
Part = Json

_JSON = "application/json"
_CONTENT = {"text", "raw", "url", "data"}
_LABELS = {"filename", "mediaType"}
# A data part is a protobuf Value, whose numbers are doubles and whose nesting is limited.
_EXACT = 2**53
_DEPTH = 24


def to_value(parts: list[Part]) -> Any:
    """One text part is its text and one data part is its data. Anything else is {"parts": [...]}."""
    parts = [{**part, "data": _whole_numbers(part["data"])} if "data" in part else part for part in parts]
    match parts:
        case []:
            return None
        case [{"data": data}]:
            return data
        case [{"text": str(text)} as part]:
            if part.get("mediaType") == _JSON:
                with contextlib.suppress(ValueError):
                    if not jsonio.deeper_than(value := jsonio.loads(text), 128):
                        return value
            return text
    return {"parts": parts}


def of_value(value: Any) -> list[Part]:
    if value is None or not _fits(value, _DEPTH):
        return [{"text": jsonio.dumps(value).decode(), "mediaType": _JSON}]
    match value:
        case str():
            return [{"text": value}]
        case {"parts": [_, *_] as parts} if all(map(_is_part, parts)) and to_value(list(parts)) == value:
            return list(parts)
    return [{"data": value}]


def of_text(text: str) -> list[Part]:
    return [{"text": text.encode(errors="replace").decode()}]


def _is_part(part: Any) -> bool:
    return (
        isinstance(part, dict)
        and len(part.keys() & _CONTENT) == 1
        and part.keys() <= _CONTENT | _LABELS | {"metadata"}
        and isinstance(part.get("metadata", {}), dict)
        and all(isinstance(part[key], str) for key in part.keys() - {"data", "metadata"})
        and _is_base64(part.get("raw", ""))
    )


def _is_base64(text: str) -> bool:
    try:
        base64.b64decode(text, validate=True)
    except ValueError:
        return False
    return True


def _fits(value: Any, depth: int) -> bool:
    match value:
        case dict():
            return depth > 0 and all(_fits(key, 0) and _fits(item, depth - 1) for key, item in value.items())
        case list():
            return depth > 0 and all(_fits(item, depth - 1) for item in value)
        case str():
            return value.isascii() or value.encode(errors="replace").decode() == value
        case int():
            return abs(value) <= _EXACT
    return not isinstance(value, Decimal)


def _whole_numbers(value: Any) -> Any:
    """Protobuf turns the id 7 into 7.0."""
    match value:
        case dict():
            return {key: _whole_numbers(item) for key, item in value.items()}
        case list():
            return [_whole_numbers(item) for item in value]
        case float() if value.is_integer() and abs(value) <= _EXACT:
            return int(value)
    return value
