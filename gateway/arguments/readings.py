"""What a value of the wrong type, or outside an enum, can only have meant."""

import ast
import math
import re
import warnings
from collections.abc import Iterable
from decimal import Decimal
from typing import Any, NamedTuple

from reach_core import jsonio
from reach_core.jsonio import as_text
from registry.tool_rules import folded

# No leading zeros, grouping or units: "010" and "1,000" each have two readings.
_NUMBER = re.compile(r"[-+]?(0|[1-9][0-9]{0,99})(\.[0-9]{1,100})?([eE][-+]?[0-9]{1,2})?")
_LIKE_A_LIST = re.compile(r"^\s*[\[({]|[,;|\n，、；]|^\s*(null|none)?\s*$", re.IGNORECASE)
_MAX_PARSED_VALUES = 200_000  # Decoded, each may take 200 bytes.
_MAX_LITERAL_CHARS = 100_000
_MAX_DEPTH = 64
_MAX_OPTION_CHARS = 1000


class Reading(NamedTuple):
    kind: str
    value: Any


def as_type(value: Any, types: list[str]) -> Reading | None:
    if isinstance(value, str) and (reading := _from_text(value.strip(), types)):
        return reading
    if "string" in types and type(value) is int:
        return Reading("number_as_text", str(value))
    if "array" in types and value not in (None, {}) and not (isinstance(value, str) and _LIKE_A_LIST.search(value)):
        return Reading("single_value", [value])
    return None


def _from_text(text: str, types: list[str]) -> Reading | None:
    if "boolean" in types and text.lower() in ("true", "false"):
        return Reading("quoted_boolean", text.lower() == "true")
    if ("integer" in types or "number" in types) and _NUMBER.fullmatch(text):
        exact = Decimal(text)
        if exact == int(exact) and ("number" not in types or text.lstrip("+-").isdigit()):
            return Reading("quoted_number", int(exact))
        if "number" in types:
            return Reading("quoted_number", jsonio.number(text.removeprefix("+")))
    if text[:1] in ("[", "{") and ("array" in types or "object" in types):
        parsed = _parse(text)
        if isinstance(parsed, list) and "array" in types:
            return Reading("json_string", parsed)
        if isinstance(parsed, dict):
            return Reading("json_string", parsed if "object" in types else [parsed])
    return None


def _parse(text: str) -> Any:
    """JSON, or the same data as Python prints it."""
    if sum(map(text.count, "[{,")) > _MAX_PARSED_VALUES:
        return None
    try:
        value = jsonio.loads(text)
    except ValueError:
        if len(text) > _MAX_LITERAL_CHARS:
            return None
        try:
            with warnings.catch_warnings(action="ignore"):
                value = ast.literal_eval(text)
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return None
        if not _is_json(value):
            return None
    return None if jsonio.deeper_than(value, _MAX_DEPTH) else value


def _is_json(value: Any) -> bool:
    if isinstance(value, dict):
        return all(isinstance(key, str) and _is_json(item) for key, item in value.items())
    if isinstance(value, list):
        return all(map(_is_json, value))
    # Python has rounded a longer decimal already.
    return (
        value is None
        or isinstance(value, str | int)
        or (isinstance(value, float) and float(f"{value:.15g}") == value and math.isfinite(value))
    )


class Spellings:
    """Finds the one name, among some, that differs from a word only in case and separators."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names: dict[str, list[str]] = {}
        for name in dict.fromkeys(names):
            self._names.setdefault(folded(name), []).append(name)

    def all(self, word: str) -> list[str]:
        return self._names.get(folded(word), [])

    def only(self, word: str) -> str | None:
        found = self.all(word)
        return found[0] if len(found) == 1 else None


class Options:
    """An enum's values, and the operator's other words for them."""

    def __init__(self, options: list[Any], synonyms: dict[str, list[str]]) -> None:
        # In order of trust: the operator's very word, the value's text, its spelling, and the word's spelling.
        self._tables: list[dict[str, dict[bytes, Reading]]] = [{}, {}, {}, {}]
        word, text, spelling, word_spelling = self._tables
        for option in options:
            if option is None:
                continue
            name, key = as_text(option), jsonio.dumps(option)
            text.setdefault(name, {})[key] = spelling.setdefault(folded(name), {})[key] = Reading(
                "enum_spelling", option
            )
            for other in synonyms.get(name, ()):
                reading = Reading("synonym", option)
                word.setdefault(other, {})[key] = word_spelling.setdefault(folded(other), {})[key] = reading

    def readings(self, value: Any) -> list[Reading]:
        """Every option that the value may stand for."""
        if value is None or isinstance(value, dict | list) or len(text := as_text(value)) > _MAX_OPTION_CHARS:
            return []
        for table, key in zip(self._tables, [text, text, folded(text), folded(text)], strict=True):
            if key in table:
                return list(table[key].values())
        return []
