"""An API description, and the operations in it."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import urljoin, urlsplit

from django.core.exceptions import ValidationError

from gateway.imports import Skipped
from reach_core import documents, outbound, runtime
from reach_core.errors import InvalidRequest
from reach_core.jsonio import as_text
from reach_core.shapes import did_you_mean
from registry import schema_parts
from registry.models.base import validate_http_url
from registry.tool_rules import PLACEHOLDER

MAX_OPERATIONS = 20_000
_FETCH_SECONDS = 60
_MAX_REDIRECTS = 5
_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace", "query")
_PATH_ITEM_KEYS = ("summary", "description", "servers", "parameters")


class Unusable(Exception):
    """Why one operation cannot be imported."""


@dataclass(slots=True)
class Operation:
    name: str
    method: str
    path: str
    tags: list[str]
    summary: str
    source: dict[str, Any]
    path_item: dict[str, Any]

    @property
    def key(self) -> str:
        return f"{self.method} {self.path}"


def plain(text: Any) -> str:
    """Text from a description, without what a database column cannot hold."""
    return "" if text is None else re.sub("[\x00\ud800-\udfff]", "", as_text(text)).strip()


def is_true(flag: Any) -> bool:
    """Some writers quote their booleans, and YAML 1.1 spells them `yes` and `on`."""
    return str(flag).lower() in ("true", "yes", "on")


def typed(value: Any, kind: type, what: str) -> Any:
    """A part of the description that must be an object or a list, if it is there."""
    if value is not None and not isinstance(value, kind):
        raise Unusable(f"{what} should be {'an object' if kind is dict else 'a list'}.")
    return value or kind()


class Description:
    def __init__(self, document: Any, url: str = "") -> None:
        if document is None:
            raise InvalidRequest("The description is empty.")
        version = str(document.get("openapi") or document.get("swagger") or "") if isinstance(document, dict) else ""
        if not version:
            raise InvalidRequest("This is not an OpenAPI description: it has no `openapi` or `swagger` key at the top.")
        if not re.fullmatch(r"2(\.0)*|3(\.[012](\..*)?)?", version):
            raise InvalidRequest(f"Version {version[:20]} is not supported. Use Swagger 2.0, or OpenAPI 3.0 or 3.1.")
        if not isinstance(document.get("paths"), dict) or not document["paths"]:
            raise InvalidRequest("The description has no operations under `paths`.")
        self.document: dict[str, Any] = document
        self.url = url
        self.version = version
        self.is_swagger = version.startswith("2")
        self.title = plain(schema_parts.descend(document, ["info", "title"]))[:200]
        self.skipped: list[Skipped] = []
        self.operations = list(self._operations())
        if len(self.operations) > MAX_OPERATIONS:
            raise InvalidRequest(f"The description has more than {MAX_OPERATIONS:,} operations.")
        # All that share a name get a longer one, so no name depends on the order in the file.
        uses = Counter(operation.name for operation in self.operations)
        for operation in self.operations:
            if uses[operation.name] > 1 and operation.source.get("operationId"):
                operation.name += f"_{_slug(operation.method, operation.path)}"

    @property
    def tags(self) -> list[str]:
        return sorted({tag for operation in self.operations for tag in operation.tags})

    def _operations(self) -> Iterator[Operation]:
        for path, item in self.document["paths"].items():
            if path.startswith("x-"):
                continue
            try:
                item = self.follow(item, "A path item")
            except Unusable as error:
                self.skipped.append(Skipped(plain(path), str(error)))
                continue
            for method, source in item.items():
                key = plain(f"{method.upper()} {path}")
                if method.lower() in _METHODS and isinstance(source, dict):
                    tags = source.get("tags") or []
                    yield Operation(
                        plain(source.get("operationId")) or _slug(method, path),
                        method.upper(),
                        path,
                        [plain(tag) for tag in (tags if isinstance(tags, list) else [tags])],
                        plain(source.get("summary") or source.get("description")).partition("\n")[0][:200],
                        source,
                        item,
                    )
                elif method.lower() in _METHODS:
                    self.skipped.append(Skipped(key, "An operation should be an object. Check the indentation."))
                elif method not in _PATH_ITEM_KEYS and not method.startswith("x-"):
                    self.skipped.append(Skipped(key, f"`{method}` is not a method.{did_you_mean(method, _METHODS)}"))

    def target(self, reference: Any) -> Any:
        if not isinstance(reference, str):
            raise Unusable("A `$ref` should be text. In YAML, put it in quotes, because `#` starts a comment.")
        if not reference.startswith("#"):
            raise Unusable(
                f"It refers to `{reference}`, outside the file, which is not fetched. Bundle the file first."
            )
        if (found := schema_parts.resolve(self.document, reference)) is None:
            raise Unusable(f"It refers to `{reference}`, which is not in the file.")
        return found

    def follow(self, node: Any, what: str) -> dict[str, Any]:
        """An object itself, or the one that it refers to."""
        node = typed(node, dict, what)
        for _ in range(50):
            if "$ref" not in node:
                return node
            beside = {key: value for key, value in node.items() if key != "$ref"}
            node = {**typed(self.target(node["$ref"]), dict, what), **beside}
        raise Unusable(f"`{node['$ref']}` leads back to itself.")

    def server(self, operation: Operation) -> str:
        """The base URL that the description gives, or nothing if it gives no full one."""
        if self.is_swagger:
            origin = urlsplit(self.url)
            schemes = operation.source.get("schemes") or self.document.get("schemes") or [origin.scheme or "https"]
            host = self.document.get("host") or origin.netloc
            base = str(self.document.get("basePath") or "").lstrip("/")
            return f"{'https' if 'https' in schemes else 'http'}://{host}/{base}" if host else ""
        servers = operation.source.get("servers") or operation.path_item.get("servers") or self.document.get("servers")
        server = typed(typed(servers or [{}], list, "`servers`")[0], dict, "A server")

        def default(name: re.Match[str]) -> str:
            if (value := schema_parts.descend(server, ["variables", name[1], "default"])) is None:
                raise Unusable(f"The server's variable {name[0]} has no default. Give a base URL.")
            return str(value)

        url = urljoin(self.url, PLACEHOLDER.sub(default, str(server.get("url") or "/").strip()))
        return url if re.match(r"https?://", url) else ""


def _slug(method: str, path: str) -> str:
    words = re.findall(r"[^\W_]+", PLACEHOLDER.sub(r" by \1 ", path))
    return "_".join([method.lower(), *words])


def load(raw: bytes, url: str = "") -> Description:
    """`url` is where it came from, against which a relative server is resolved. Raises InvalidRequest."""
    if re.match(rb"\s*<(!doctype|html)", raw[:200], re.IGNORECASE):
        raise InvalidRequest("This is a web page. Give the JSON or YAML file that the page shows.")
    return Description(documents.load(raw), url)


def fetch(url: str) -> Description:
    """Download an operator's URL. No credential is sent."""
    for _ in range(_MAX_REDIRECTS + 1):
        try:
            validate_http_url(url)
            request = outbound.Request("GET", outbound.encoded(url), {"Accept": "application/json, */*"})
            reply = runtime.run(outbound.send(request, seconds=_FETCH_SECONDS, max_bytes=documents.MAX_BYTES))
        except (ValidationError, outbound.OutboundError) as error:
            raise InvalidRequest(f"Cannot download the description. {error.message}") from None
        if reply.status == 200:
            return load(reply.body, url)
        if not (300 <= reply.status < 400 and "Location" in reply.headers):
            hint = " Download it yourself, and import the file." if reply.status in (401, 403) else ""
            raise InvalidRequest(f"Cannot download the description: the server answered {reply.status}.{hint}")
        try:
            url = urljoin(url, reply.headers["Location"])
        except ValueError:
            raise InvalidRequest("Cannot download the description: it redirects to something that is no URL.") from None
    raise InvalidRequest(f"Cannot download the description: more than {_MAX_REDIRECTS} redirects.")
