"""YAML and JSON files, read as plain JSON data.

YAML has JSON's types here and no others. So `no`, `on`, `012`, `1:30` and `2027-01-02` stay the text that
was typed, and every key is text.
"""

import copy
import json
import math
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NoReturn

import yaml

from reach_core import jsonio
from reach_core.errors import InvalidRequest

MAX_BYTES = 100_000_000
MAX_DEPTH = 200
# What aliases may add to a document, counted in values. Long text counts as one value per 100 characters.
MAX_ALIASED_VALUES = 2_000_000

_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(
    r"-?(?:(?P<whole>0|[1-9][0-9]*)|(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)\Z"
)
_TAG = "tag:yaml.org,2002:"
_TEXT_TAGS = {"!", f"{_TAG}str", f"{_TAG}timestamp", f"{_TAG}binary"}
_OTHER_TAGS = {_TAG + name for name in ("int", "float", "bool", "null", "seq", "map", "merge")}
_TOO_DEEP = f"The document nests more than {MAX_DEPTH} levels."
_MERGE = object()


def load(raw: bytes, *, strict: bool = False) -> Any:
    """The document's data, or None if it is empty. Raises InvalidRequest, with the line where there is one.

    `strict` refuses a key with no value between braces. YAML allows it, but it is nearly always text that lacks quotes.
    """
    if len(raw) > MAX_BYTES:
        raise InvalidRequest(f"The document is larger than {MAX_BYTES // 1_000_000} MB.")
    try:
        data = json.loads(raw, object_pairs_hook=_without_repeats, parse_float=_finite, parse_constant=_finite)
    except RecursionError:
        raise InvalidRequest(_TOO_DEEP) from None
    except ValueError as error:
        # As YAML, broken JSON can parse into something else: `[1 2]` is a list of one text.
        if isinstance(error, json.JSONDecodeError) and re.match(r'\s*(?:\{\s*)?/[/*]|\s*\{\s*"', error.doc):
            raise InvalidRequest(
                f"Line {error.lineno}, column {error.colno}: {error.msg}. JSON allows no comment or trailing comma."
            ) from None
        return _load_yaml(raw, strict)
    if jsonio.deeper_than(data, MAX_DEPTH):
        raise InvalidRequest(_TOO_DEEP)
    return data


def dump(data: Any) -> str:
    """YAML that `load`, and any other reader, turns back into the same data."""
    return yaml.dump(data, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=120)


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


# PyYAML would leave the text `1e3` unquoted.
_Dumper.add_implicit_resolver(f"{_TAG}float", _NUMBER, list("-.0123456789"))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    data = dict(pairs)
    if len(data) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise InvalidRequest(f"The key `{key}` appears twice in one object.")
    return data


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise InvalidRequest(f"`{text[:40]}` is not a number that JSON can hold.")
    return number


def _load_yaml(raw: bytes, strict: bool) -> Any:
    builder = _Builder(strict)
    event = None
    try:
        for event in yaml.parse(raw, yaml.CBaseLoader):
            builder.take(event)
    except yaml.MarkedYAMLError as error:
        raise InvalidRequest(_syntax_message(error, raw)) from None
    except yaml.reader.ReaderError as error:
        line = raw.count(b"\n", 0, error.position) + 1
        raise InvalidRequest(f"Line {line}: {error.reason}. Save the file as UTF-8 text.") from None
    except (InvalidRequest, ValueError) as error:
        assert event is not None and event.start_mark is not None
        raise InvalidRequest(f"Line {event.start_mark.line + 1}: {error}") from None
    return builder.document


def _syntax_message(error: yaml.MarkedYAMLError, raw: bytes) -> str:
    mark, opened = error.problem_mark, error.context_mark
    assert mark is not None
    message = f"Line {mark.line + 1}, column {mark.column + 1}: {error.problem}"
    if opened is not None and opened.line != mark.line:
        message += f" ({error.context} from line {opened.line + 1})"
    line = b"".join(raw.splitlines()[mark.line : mark.line + 1])
    if re.match(rb"[ -]*\t", line):
        return f"{message}. YAML is indented with spaces, not tabs."
    if line.startswith(b"```"):
        return f"{message}. Remove the Markdown fence around the document."
    if (position := raw.find("\N{NO-BREAK SPACE}".encode())) >= 0:
        number = raw.count(b"\n", 0, position)
        if mark.line - 1 <= number <= mark.line:
            return f"{message}. Line {number + 1} holds a no-break space: replace it with a plain one."
    return f"{message}. Check the indentation, and quote text that holds `: `, `{{` or `[` or starts with `*`."


@dataclass(slots=True)
class _Open:
    """A list or mapping whose end has not been read yet."""

    value: Any
    anchor: str | None
    starts_at: int
    in_braces: bool
    key: Any = None
    merged: list[dict[str, Any]] = field(default_factory=list)


class _Builder:
    """Builds from the parser's events, so that a limit stops the work as soon as it is passed."""

    def __init__(self, strict: bool) -> None:
        self.document: Any = None
        self._strict = strict
        self._open: list[_Open] = []
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._values = 0
        self._aliased = 0

    def take(self, event: Any) -> None:
        kind = type(event)
        if kind is yaml.ScalarEvent:
            value, size = self._scalar(event), 1 + len(event.value) // 100
            self._values += size
            if event.anchor:
                self._anchors[event.anchor] = value, size
            self._add(value)
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            if event.tag and event.tag not in _OTHER_TAGS:
                _refuse_tag(event.tag)
            if len(self._open) == MAX_DEPTH:
                raise InvalidRequest(_TOO_DEEP)
            is_mapping = kind is yaml.MappingStartEvent
            self._open.append(
                _Open({} if is_mapping else [], event.anchor, self._values, is_mapping and event.flow_style)
            )
            self._values += 1
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            self._close(self._open.pop())
        elif kind is yaml.AliasEvent:
            self._add(self._expand(event.anchor))

    def _scalar(self, event: Any) -> Any:
        text, tag = event.value, event.tag
        plain = event.implicit[0]
        if tag and tag not in _TEXT_TAGS and tag not in _OTHER_TAGS:
            _refuse_tag(tag)
        if self._open and self._open[-1].key is None and type(self._open[-1].value) is dict:
            return _MERGE if plain and text == "<<" else text
        if tag in _TEXT_TAGS or not (plain or tag):
            return text
        if self._strict and not text and self._open and self._open[-1].in_braces:
            raise InvalidRequest(
                f"`{str(self._open[-1].key)[:80]}` is read as a key with no value. Quote text that starts with `{{` "
                "or, between braces, holds a comma."
            )
        if text in _WORDS:
            return _WORDS[text]
        if number := _NUMBER.match(text):
            return int(text) if number["whole"] else _finite(text)
        return text

    def _close(self, closed: _Open) -> None:
        for source in closed.merged:
            for key, value in source.items():
                closed.value.setdefault(key, value)
        if closed.anchor:
            self._anchors[closed.anchor] = closed.value, self._values - closed.starts_at
        self._add(closed.value)

    def _expand(self, anchor: str) -> Any:
        if anchor not in self._anchors:
            raise InvalidRequest(f"`*{anchor}` needs a finished `&{anchor}` before it. If it is text, quote it.")
        value, size = self._anchors[anchor]
        self._values += size
        self._aliased += size
        if self._aliased > MAX_ALIASED_VALUES:
            raise InvalidRequest(f"Aliases expand to more than {MAX_ALIASED_VALUES:,} values.")
        if jsonio.deeper_than(value, MAX_DEPTH - len(self._open)):
            raise InvalidRequest(_TOO_DEEP)
        return copy.deepcopy(value)

    def _add(self, value: Any) -> None:
        if not self._open:
            if value is not None:
                if self.document is not None:
                    raise InvalidRequest("The file holds more than one YAML document. Join them, without `---`.")
                self.document = value
            return
        parent = self._open[-1]
        if type(parent.value) is list:
            parent.value.append(value)
        elif parent.key is None:
            if value is not _MERGE and not isinstance(value, str):
                raise InvalidRequest("A key must be text. Quote a value that starts with `{` or `[`.")
            if value in parent.value:
                raise InvalidRequest(f"The key `{value}` appears twice in one mapping.")
            parent.key = value
        elif parent.key is _MERGE:
            sources = value if isinstance(value, list) else [value]
            if not all(isinstance(source, dict) for source in sources):
                raise InvalidRequest("`<<` takes a mapping or a list of mappings.")
            parent.merged += sources
            parent.key = None
        else:
            parent.value[parent.key] = value
            parent.key = None


def _refuse_tag(tag: str) -> NoReturn:
    raise InvalidRequest(f"The tag `{tag.replace(_TAG, '!!')}` is not supported. If it is text, quote it.")
