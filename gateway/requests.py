"""Build the HTTP request for a tool call. Whatever an argument holds, it stays one value in its own place."""

import re
from collections.abc import Iterable
from typing import Any, TypeVar
from urllib.parse import parse_qsl, quote

import msgspec

from gateway import bodies, styles
from gateway.arguments.contract import bare_name
from gateway.arguments.problems import InvalidArguments, Problem
from gateway.styles import Unsendable, escaped
from reach_core import jsonio, outbound
from registry.models import Tool
from registry.models.tools import per_tool
from registry.tool_rules import NOT_IN_HEADER, PLACEHOLDER, Layout, Placement, path_arguments

T = TypeVar("T")

MAX_URL_CHARS = 65_536

_IN_QUERY = Placement(location="query")
_IN_BODY = Placement(location="body")
_IN_PATH = Placement(location="path")
_URL = re.compile(r"([^/]*//[^/?#]*)([^?#]*)\??([^#]*)")
_LONE_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")
# Some servers decode a path before they resolve it, or cut a segment at `;`.
_DOT_SEGMENT = re.compile(r"(?:^|/|%2F|%5C)(?:\.|%2E){1,2}(?:$|/|%2F|%5C|%3B|;)", re.IGNORECASE)


def build(tool: Tool, arguments: dict[str, Any]) -> outbound.Request:
    """Takes prepared arguments. Raises InvalidArguments for those that cannot be sent as they are."""
    return _Draft(_template(tool), arguments).finish()


def _split(text: str) -> list[str]:
    """Literal text, made ready to send, alternating with the names between braces."""
    pieces = PLACEHOLDER.split(text)
    pieces[::2] = [quote(_LONE_PERCENT.sub("%25", piece), safe="%/:@!$&'()*+,;=?") for piece in pieces[::2]]
    return pieces


class _Template:
    """What is the same in every request of a tool."""

    def __init__(self, tool: Tool) -> None:
        origin, path, query = _URL.match(tool.endpoint).groups()  # type: ignore[union-attr]
        self.method = tool.method
        self.origin = outbound.encoded(origin).rstrip("/")
        self.path, self.query = _split(path), _split(query)
        self.fillers = path_arguments(tool.endpoint, tool.layout)
        self.headers: dict[str, str] = tool.headers or {}
        self.layout = layout = msgspec.convert(tool.layout or {}, Layout)
        self.places = {**dict.fromkeys(self.fillers.values(), _IN_PATH), **layout.arguments}
        self.fixed = set(tool.fixed or ())
        self.static_query = {name for name, _ in parse_qsl(query, keep_blank_values=True)}
        self.header_names = {name.lower(): name for name in self.headers}

        self.has_body = bool(
            layout.content_type
            or layout.body
            or tool.method not in ("GET", "HEAD", "DELETE", "OPTIONS")
            or any(place.location == "body" for place in layout.arguments.values())
        )
        self.rest = _IN_BODY if self.has_body and not layout.body else _IN_QUERY
        static_type = self.headers.get(self.header_names.get("content-type", ""))
        self.bodiless_if_empty = layout.optional_body or bool(layout.body)
        self.content_type = layout.content_type or static_type or bodies.JSON
        self.json = bodies.is_json(self.content_type)
        self.form = bodies.essence(self.content_type) == bodies.FORM
        self.multipart = bodies.essence(self.content_type).startswith("multipart/")
        # An object's keys must not pose as an argument that is sent elsewhere or that the operator has fixed.
        owners = {name: self.places.get(name, self.rest) for name in [*layout.arguments, *self.fixed]}
        self.owners = {
            (place.location, bare_name(place.name or name)): name
            for name, place in owners.items()
            if place.location == "query" or name in self.fixed
        }


_template = per_tool(_Template)


class _Draft:
    def __init__(self, template: _Template, arguments: dict[str, Any]) -> None:
        self.template = template
        self.arguments = arguments
        self.problems: list[Problem] = []
        self.headers = dict(template.headers)
        self.fillings: dict[str, str] = {}
        self.query: list[str] = []
        self.cookies: list[str] = []
        self.fields: dict[str, Any] = {}
        self.form: list[str] = []
        self.parts: list[tuple[str, bodies.Part]] = []
        self.body: bytes | None = None

    def finish(self) -> outbound.Request:
        template = self.template
        for name, value in self.arguments.items():
            try:
                if name == template.layout.body:
                    self._whole_body(name, value)
                else:
                    self._place(name, value, template.places.get(name, template.rest))
            except Unsendable as error:
                self._refuse(name, str(error))
            except UnicodeEncodeError:
                self._refuse(name, "holds half of a surrogate pair, which cannot be sent here")
        url = self._url()
        if self.problems:
            raise InvalidArguments(self.problems)
        if self.cookies:
            static = template.headers.get(template.header_names.get("cookie", ""))
            self._set_header("Cookie", "; ".join(filter(None, [static, *self.cookies])))
        if template.has_body:
            self._close_body()
        return outbound.Request(template.method, url, self.headers, self.body)

    def _refuse(self, name: str, reason: str) -> None:
        self.problems.append(Problem((name,) if name else (), "unsendable", reason))

    def _set_header(self, name: str, value: str) -> None:
        self.headers[self.template.header_names.get(name.lower(), name)] = value

    def _place(self, argument: str, value: Any, place: Placement) -> None:
        name = place.name or argument
        if place.location == "body":
            self._field(argument, name, value, place)
            return
        if bodies.is_json(place.content_type):
            value = jsonio.dumps(value).decode()
        if place.location == "query":
            found = self._own(argument, name, place, styles.pairs(name, value, place.style, place.explode, escaped))
            if taken := self.template.static_query.intersection(key for key, _ in found):
                raise Unsendable(f"`{min(taken)}` is set by the tool's endpoint")
            self.query += [f"{escaped(key)}={text}" for key, text in found]
        elif place.location == "path":
            if value in (None, "", [], {}):
                raise Unsendable("goes in the URL, so it cannot be empty")
            self.fillings[argument] = styles.inline(name, value, place.style or "simple", bool(place.explode), escaped)
        elif place.location == "cookie":
            found = self._own(argument, name, place, styles.pairs(name, value, "form", place.explode, _cookie_text))
            self.cookies += [f"{_cookie_text(key).replace('=', '%3D')}={text}" for key, text in found]
        else:
            text = styles.inline(name, value, place.style or "simple", bool(place.explode), str)
            if NOT_IN_HEADER.search(text):
                raise Unsendable("goes in a header, so it cannot hold a line break or a control character")
            if name.lower() in self.template.header_names:
                raise Unsendable(f"the tool sets the header `{name}` itself, so leave this argument out")
            self.headers[name] = text

    def _own(self, argument: str, name: str, place: Placement, found: Iterable[tuple[str, T]]) -> list[tuple[str, T]]:
        found = list(found)
        for key, _ in found:
            if key != name and not key.startswith(f"{name}["):
                owner = self.template.owners.get((place.location, bare_name(key)), argument)
                if owner != argument and (owner in self.arguments or owner in self.template.fixed):
                    raise Unsendable(f"its key `{key[:100]}` would be taken for the argument `{owner}`")
        return found

    def _field(self, argument: str, name: str, value: Any, place: Placement) -> None:
        if self.template.multipart:
            self.parts += self._own(argument, name, place, bodies.parts(name, value, place))
        elif self.template.form:
            if bodies.is_json(place.content_type):
                value = jsonio.dumps(value).decode()
            found = self._own(argument, name, place, styles.pairs(name, value, place.style, place.explode, escaped))
            self.form += [f"{escaped(key)}={text}" for key, text in found]
        elif name in self.fields:
            raise Unsendable(f"the body's `{name}` is given twice")
        else:
            self.fields[name] = value

    def _whole_body(self, argument: str, value: Any) -> None:
        template = self.template
        if (template.form or template.multipart) and isinstance(value, dict):
            for name, item in value.items():
                self._field(argument, name, item, template.layout.fields.get(name, _IN_BODY))
        elif template.json or not isinstance(value, str):
            self.body = jsonio.dumps(value)
        elif template.places.get(argument, _IN_BODY).file:
            file = bodies.file_of(argument, value, None if "*" in template.content_type else template.content_type)
            self.body = file.content
            if "*" in template.content_type:
                self._set_header("Content-Type", file.content_type or "")
        else:
            self.body = value.encode()

    def _close_body(self) -> None:
        template, content_type = self.template, self.template.content_type
        if self.body is None:
            given = self.fields or self.form or self.parts or template.layout.body in self.arguments
            if template.bodiless_if_empty and not given:
                return
            if template.multipart:
                self.body, content_type = bodies.multipart(self.parts, bodies.essence(content_type))
            else:
                self.body = "&".join(self.form).encode() if template.form else jsonio.dumps(self.fields)
        if "*" not in content_type:
            self._set_header("Content-Type", content_type)

    def _url(self) -> str:
        template = self.template
        path = self._fill(template.path, in_path=True)
        query = "&".join(filter(None, [self._fill(template.query, in_path=False), *self.query]))
        url = f"{template.origin}{path}?{query}" if query else template.origin + path
        if len(url) > MAX_URL_CHARS:
            self._refuse("", f"they make a URL longer than {MAX_URL_CHARS:,} characters")
        return url

    def _fill(self, pieces: list[str], *, in_path: bool) -> str:
        if len(pieces) == 1:
            return pieces[0]
        filled = pieces.copy()
        names = [self.template.fillers[placeholder] for placeholder in pieces[1::2]]
        filled[1::2] = [self.fillings.get(name, "_") for name in names]
        for index, name in zip(range(1, len(pieces), 2), names, strict=True):
            if name not in self.arguments:
                self.problems.append(Problem((name,), "required", "a value for the URL"))
            elif in_path and "." in filled[index]:
                before, after = "".join(filled[:index]), "".join(filled[index + 1 :])
                if _DOT_SEGMENT.search(before.rpartition("/")[2] + filled[index] + after.partition("/")[0]):
                    self._refuse(name, "goes in the URL's path, so it cannot be or hold the segment `.` or `..`")
        return "".join(filled)


def _cookie_text(text: str) -> str:
    """Escape only what a cookie cannot hold, since many servers do not decode cookies."""
    return quote(text, safe="!#$&'()*+/:<=>?@[]^`{|}")
