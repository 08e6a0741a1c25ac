"""Request bodies: JSON, forms, multipart forms, text and files."""

import base64
import binascii
import mimetypes
import re
from typing import Any, NamedTuple
from urllib.parse import unquote

from gateway import styles
from reach_core import jsonio
from registry.tool_rules import Placement

JSON = "application/json"
FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"

_DATA_URL = re.compile(r"data:([\w.+-]+/[\w.+-]+)?((?:;[\w-]+=[^;,]*)*);base64,", re.ASCII)


class Part(NamedTuple):
    filename: str | None
    content: bytes
    content_type: str | None


def essence(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def is_json(content_type: str | None) -> bool:
    return essence(content_type or "").endswith(("/json", "+json"))


def file_of(name: str, text: str, content_type: str | None) -> Part:
    """A file is given as its text, or as `data:image/png;name=logo.png;base64,...`."""
    if not (header := _DATA_URL.match(text)):
        return Part(name, text.encode(), content_type or "application/octet-stream")
    try:
        content = base64.b64decode("".join(text[header.end() :].split()), validate=True)
    except (binascii.Error, ValueError):
        raise styles.Unsendable("the data URL does not hold valid base64") from None
    content_type = header[1] or content_type or "application/octet-stream"
    given = re.search(r";name=([^;]+)", header[2])
    return Part(
        unquote(given[1]) if given else name + (mimetypes.guess_extension(content_type) or ""), content, content_type
    )


def parts(name: str, value: Any, place: Placement) -> list[tuple[str, Part]]:
    """One field of a multipart form."""
    if is_json(place.content_type) and not place.file:
        return [(name, Part(None, jsonio.dumps(value), place.content_type))]
    if place.style or place.explode is not None:
        found = styles.pairs(name, value, place.style or "form", place.explode, str)
        return [(key, Part(None, text.encode(), None)) for key, text in found]
    items = (value or [None]) if isinstance(value, list) else [value]
    return [(name, _part(name, item, place)) for item in items]


def _part(name: str, value: Any, place: Placement) -> Part:
    if isinstance(value, dict | list):
        return Part(None, jsonio.dumps(value), JSON)
    if place.file and isinstance(value, str):
        return file_of(name, value, place.content_type)
    return Part(None, styles.text_of(value).encode(), place.content_type)


def multipart(fields: list[tuple[str, Part]], content_type: str) -> tuple[bytes, str]:
    """The body, and its content type with the boundary."""
    import httpx

    if not fields:
        return b"--empty--\r\n", f"{content_type}; boundary=empty"
    encoded = httpx.Request("POST", "/", files=fields)
    return encoded.read(), encoded.headers["Content-Type"].replace(MULTIPART, content_type)
