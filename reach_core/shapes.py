"""Check plain data against a msgspec type, with messages that name the likely intended key."""

import difflib
import re
from collections.abc import Iterable
from typing import Annotated, Any, TypeVar

import msgspec
import msgspec.inspect

from reach_core.errors import InvalidRequest

T = TypeVar("T")

# Text that goes into a column of its own, such as a session id. PostgreSQL cannot store NUL.
Label = Annotated[str, msgspec.Meta(max_length=200, pattern=r"^[^\x00\ud800-\udfff]*$")]

_UNKNOWN_FIELD = re.compile(r"Object contains unknown field `(.*?)`(?: - at `\$(.*)`)?$", re.DOTALL)


class Shape(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """Base of everything that callers send. A misspelt key is an error, never ignored."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing if no known word is close."""
    by_lower = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word[:200].lower(), by_lower, n=1)
    return f" Did you mean `{by_lower[close[0]]}`?" if close else ""


def convert(data: Any, shape: type[T], *, strict: bool = True) -> T:
    """`strict=False` reads numbers and booleans from strings, as a query string needs."""
    try:
        return msgspec.convert(data, shape, strict=strict)
    except msgspec.ValidationError as error:
        message = f"{error}."
        if unknown := _UNKNOWN_FIELD.match(str(error)):
            message += did_you_mean(unknown[1], _field_names(shape, unknown[2] or ""))
        raise InvalidRequest(message) from None
    except UnicodeEncodeError:
        raise InvalidRequest("A name or identifier holds half of a surrogate pair.") from None


def _field_names(shape: Any, path: str) -> list[str]:
    structs = _structs_in(msgspec.inspect.type_info(shape))
    for name in re.findall(r"\.(\w+)", path):
        structs = [s for struct in structs for f in struct.fields if f.name == name for s in _structs_in(f.type)]
    return [field.encode_name for struct in structs for field in struct.fields]


def _structs_in(info: msgspec.inspect.Type) -> list[msgspec.inspect.StructType]:
    match info:
        case msgspec.inspect.StructType():
            return [info]
        case msgspec.inspect.UnionType(types=options):
            return [struct for option in options for struct in _structs_in(option)]
        case (
            msgspec.inspect.Metadata(type=inner)
            | msgspec.inspect.ListType(item_type=inner)
            | msgspec.inspect.DictType(value_type=inner)
        ):
            return _structs_in(inner)
    return []
