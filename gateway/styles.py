"""Write values into paths, queries, forms, headers and cookies, in the styles that OpenAPI defines."""

from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote

from reach_core import jsonio

_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}

Escape = Callable[[str], str]


class Unsendable(ValueError):
    """The value cannot go where it belongs without changing its meaning."""


def escaped(text: str) -> str:
    return quote(text, safe="")


def text_of(value: Any) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))  # 5.0 is a valid integer in JSON Schema, and not in a URL.
    return jsonio.dumps(value).decode()


def _joined(value: Any, style: str, escape: Escape) -> str:
    if isinstance(value, dict):
        value = [part for pair in value.items() for part in pair]
    elif not isinstance(value, list):
        return escape(text_of(value))
    delimiter = _DELIMITERS.get(style, ",")
    items = [escape(text_of(item)) for item in value]
    between = delimiter if delimiter == "," else escape(delimiter)
    if any(between in item for item in items):
        raise Unsendable(f"an item cannot hold {delimiter!r}, which separates the items")
    return between.join(items)


def inline(name: str, value: Any, style: str, explode: bool, escape: Escape) -> str:
    """A value inside a path or a header."""
    start, between = {"label": (".", "."), "matrix": (";", ";")}.get(style, ("", ","))
    label = f"{escape(name)}=" if style == "matrix" else ""
    if explode and isinstance(value, dict):
        return start + between.join(f"{escape(key)}={escape(text_of(item))}" for key, item in value.items())
    if explode and isinstance(value, list) and start:
        return start + between.join(label + escape(text_of(item)) for item in value)
    return start + label + _joined(value, style, escape)


def pairs(name: str, value: Any, style: str | None, explode: bool | None, escape: Escape) -> Iterator[tuple[str, str]]:
    """The names and values in a query, a form or a cookie. Only the values are escaped.

    With no style, a list repeats its name and an object is written as `name[key]`. An empty list or object is
    sent as an empty value, because leaving out a filter would widen the request.
    """
    if explode is None:
        explode = style not in _DELIMITERS
    if not isinstance(value, dict | list) or not value:
        yield name, escape(text_of(value or None if isinstance(value, dict | list) else value))
    elif style == "deepObject" or (style is None and explode):
        yield from _nested(name, value, escape)
    elif not explode:
        yield name, _joined(value, style or "form", escape)
    elif isinstance(value, list):
        yield from ((name, escape(text_of(item))) for item in value)
    else:
        for key, item in value.items():
            yield from pairs(key, item, None, True, escape)


def _nested(name: str, value: dict[str, Any] | list[Any], escape: Escape) -> Iterator[tuple[str, str]]:
    flat = isinstance(value, list) and not any(isinstance(item, dict | list) for item in value)
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield from pairs(name if flat else f"{name}[{key}]", item, None, True, escape)
