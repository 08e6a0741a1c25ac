"""The table of hot routes. The router serves it, and the API description is generated from it."""

import inspect
import re
import typing
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from reach_core.hot.messages import EventStream, Response

Handler = Callable[..., Awaitable[Response | EventStream]]
H = TypeVar("H", bound=Handler)


@dataclass
class HotRoute:
    method: str
    path: str
    handler: Handler
    tokens: tuple[str, ...]
    replies: Mapping[int, Any]
    tag: str
    headers: tuple[str, ...]
    waits: bool
    fences: bool
    parameters: dict[str, Any] = field(init=False)
    pattern: re.Pattern[str] = field(init=False)

    def __post_init__(self) -> None:
        types = typing.get_type_hints(self.handler, include_extras=True)
        self.parameters = {name: types[name] for name in inspect.signature(self.handler).parameters}
        self.pattern = re.compile(re.sub(r"\\{(\w+)\\}", r"(?P<\1>[^/]+)", re.escape(self.path)))


TABLE: list[HotRoute] = []


def hot(
    method: str,
    path: str,
    *,
    tokens: tuple[str, ...],
    replies: Mapping[int, Any] | None = None,
    tag: str = "",
    headers: tuple[str, ...] = (),
    waits: bool = False,
    fences: bool = False,
) -> Callable[[H], H]:
    """Declare a route in an app's `hot_api` module.

    The handler asks for what it needs by parameter name: `request`, `caller`, `body` and `query` (each
    checked against its annotation), and the names in the path. Its docstring describes it.

    tokens:  the kinds of token it takes. Empty means that the handler authenticates by other means.
    replies: status -> msgspec type. A route without it is left out of the API description.
    headers: the optional request headers to describe.
    waits:   cancel the handler when the client goes away. A stream is always cancelled.
    fences:  the handler refuses a dead lease inside its own transaction, so it is not checked first.
    """

    def declare(handler: H) -> H:
        TABLE.append(HotRoute(method, path, handler, tokens, replies or {}, tag, headers, waits, fences))
        return handler

    return declare


def methods_at(path: str) -> list[str]:
    return [route.method for route in TABLE if route.pattern.fullmatch(path)]
