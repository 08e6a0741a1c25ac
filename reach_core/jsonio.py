"""JSON in and out, exact for everything that JSON allows.

msgspec does the work. It cannot carry half of a surrogate pair, which JSON allows and which a client
produces by cutting a string inside an emoji, so only such documents go through the standard library.
"""

import hashlib
import json
import re
from decimal import Decimal
from typing import Any

import msgspec


class TooDeep(ValueError):
    pass


def number(text: str) -> float | Decimal:
    """A float where that loses nothing, which is certain for fifteen digits without an exponent."""
    if len(text) <= 16 and "e" not in text and "E" not in text:
        return float(text)
    rounded = float(text)
    if repr(rounded) == text:
        return rounded
    # Arithmetic on a number with a vast exponent could take any amount of memory.
    if len(text.lower().partition("e")[2].lstrip("+-0")) > 3:
        raise ValueError("a number is out of range")
    return rounded if Decimal(repr(rounded)) == Decimal(text) else Decimal(text)


_decode = msgspec.json.Decoder(float_hook=number).decode
_encode = msgspec.json.Encoder(decimal_format="number").encode
_encode_sorted = msgspec.json.Encoder(decimal_format="number", order="sorted").encode
_SURROGATE_ESCAPE = re.compile(rb"\\u[dD][89a-fA-F]")


def loads(text: bytes | str) -> Any:
    """Raise ValueError, with the reason, for anything that is not JSON. A long decimal comes as a Decimal."""
    try:
        try:
            return _decode(text)
        except msgspec.DecodeError as error:
            if not _SURROGATE_ESCAPE.search(text if isinstance(text, bytes) else text.encode()):
                raise ValueError(str(error)) from None
            return json.loads(text, parse_float=number, parse_constant=loads)
    except RecursionError:
        raise TooDeep("JSON is nested too deeply") from None


def dumps(value: Any, *, sort_keys: bool = False) -> bytes:
    """Compact UTF-8. Takes structs, dataclasses, UUIDs, decimals and datetimes too."""
    try:
        return _encode_sorted(value) if sort_keys else _encode(value)
    except UnicodeEncodeError:
        return _piecemeal(msgspec.to_builtins(value, builtin_types=[msgspec.Raw, Decimal], str_keys=True), sort_keys)


def _piecemeal(value: Any, sort_keys: bool) -> bytes:
    """The standard library encodes only the strings, since it would round a Decimal."""
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")
    if isinstance(value, dict):
        keys = sorted(value) if sort_keys else value
        return b"{%s}" % b",".join([_piecemeal(key, False) + b":" + _piecemeal(value[key], sort_keys) for key in keys])
    if isinstance(value, list | tuple):
        return b"[%s]" % b",".join([_piecemeal(item, sort_keys) for item in value])
    return _encode(value)


def as_text(value: Any) -> str:
    """Text as it is, and any other value as JSON."""
    return value if isinstance(value, str) else dumps(value).decode()


def object_in(text: bytes) -> dict[str, Any]:
    """The JSON object that the text holds. Empty if it holds anything else."""
    try:
        value = loads(text)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


def digest(value: Any, size: int = 16) -> str:
    """`size` bytes in hex, the same in whatever order the keys come."""
    return hashlib.blake2b(dumps(value, sort_keys=True), digest_size=size).hexdigest()


def deeper_than(value: Any, limit: int) -> bool:
    """Whether objects and arrays nest more than `limit` levels."""
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limit):
        if not level:
            return False
        level = [
            child
            for node in level
            for child in (node.values() if isinstance(node, dict) else node)
            if isinstance(child, dict | list)
        ]
    return bool(level)
