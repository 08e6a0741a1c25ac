"""The one JSON Schema validator. It fetches no `$ref`, and no `pattern` can stall it.

Patterns run on an engine that takes linear time. The few that it cannot take (look-around, back-references,
long counted repeats) run on a backtracking one, and share one allowance of CPU time in each validation.
"""

import contextlib
import re
import threading
import time
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import islice
from typing import Any, TypeVar

import jsonschema_rs

from reach_core import jsonio
from registry import sampling

T = TypeVar("T")

MAX_BYTES = 2_000_000
MAX_DEPTH = 100
MAX_ERRORS = 5000
PATTERN_SECONDS = 0.05
LONG_PATTERN_SECONDS = 1.0
LONG_BYTES = 64_000  # Past this, even linear time is too long for a heavy pattern, and that engine cannot be stopped.
_TIMED_CHARS = 100
# The errors that a value has if a part of it has them.
_INHERITED = frozenset("type enum const maxLength maxItems maxProperties additionalProperties".split())
_REVISITS = 500

_LINEAR = jsonschema_rs.RegexOptions(size_limit=8_000)
_FOR_KEYS = jsonschema_rs.FancyRegexOptions(backtrack_limit=200)  # `patternProperties` cannot be replaced.
_SURROGATE = re.compile("[\ud800-\udfff]")
_PATTERN_TOKEN = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]|\$", re.DOTALL)
_allowance = threading.local()

# Where a schema holds other schemas.
SCHEMA_MAPS = frozenset(["properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"])
SCHEMA_VALUES = frozenset(
    "items prefixItems additionalItems unevaluatedItems contains additionalProperties unevaluatedProperties "
    "propertyNames allOf anyOf oneOf not if then else".split()
)


class InvalidSchema(ValueError):
    pass


class TooLargeToExplain(ValueError):
    """The value is invalid, and the part of it that was looked through does not show why."""


class _TimedPattern:
    """Stands in for the `pattern` keyword. Like that one's, its error's `kind.value` is the pattern."""

    def __init__(self, parent_schema: dict[str, Any], value: Any, schema_path: list[str | int]) -> None:
        import regex

        self.pattern = value
        self._linear = self._search = None
        with contextlib.suppress(ValueError):
            self._linear = jsonschema_rs.validator_for({"pattern": value}, pattern_options=_LINEAR)
        # In ECMAScript, `$` does not match before a final newline, and `\d` and `\w` are ASCII.
        strict = _PATTERN_TOKEN.sub(lambda token: r"\Z" if token[0] == "$" else token[0], value)
        try:
            self._search = regex.compile(strict, 0 if r"\p" in value.lower() else regex.ASCII).search
        except regex.error as error:
            if not self._linear:
                raise ValueError(f"`{value}` is not a regular expression: {error}") from None

    def validate(self, instance: Any) -> None:
        if isinstance(instance, str) and not self._matches(instance):
            raise ValueError(self.pattern)

    def _matches(self, text: str) -> bool:
        if self._linear and len(text) <= _TIMED_CHARS:
            return self._linear.is_valid(text)
        started = time.thread_time()
        try:
            if _allowance.seconds <= 0:
                raise TimeoutError
            if self._search and (len(text) > LONG_BYTES or not self._linear):
                return self._search(text, timeout=_allowance.seconds, concurrent=True) is not None
            return bool(self._linear and self._linear.is_valid(text))
        except TimeoutError:
            _allowance.seconds = 0
            raise ValueError(f"{self.pattern} (checking this text takes too long)") from None
        finally:
            _allowance.seconds -= time.thread_time() - started


class _Revisit:
    """A keyword that fails once the same values have been gone through too many times."""

    def __init__(self, parent_schema: dict[str, Any], value: str, schema_path: list[str | int]) -> None:
        self.reference = value

    def validate(self, instance: Any) -> None:
        if isinstance(instance, dict | list):
            if (visit := (self.reference, id(instance))) in _allowance.visited:
                _allowance.revisits -= 1
                if _allowance.revisits < 0:
                    raise ValueError
            _allowance.visited.add(visit)


def _bounded(node: Any, legacy: bool) -> Any:
    """The same rules, but after too many revisits a `$ref` gives one error in place of all its own.

    Listing errors goes through every form of a choice, which in a recursive schema takes exponential time.
    """
    if isinstance(node, list):
        return [_bounded(item, legacy) for item in node]
    if not isinstance(node, dict):
        return node
    node = dict(node)
    for key, value in node.items():
        if key in SCHEMA_MAPS and isinstance(value, dict):
            node[key] = {name: _bounded(part, legacy) for name, part in value.items()}
        elif key in SCHEMA_VALUES:
            node[key] = _bounded(value, legacy)
    if "$ref" in node:
        target = {"$ref": node.pop("$ref")}
        if legacy:  # Draft 7 ignores what stands beside a `$ref`.
            node = {key: value for key, value in node.items() if key in ("$schema", "$defs", "definitions")}
        guard = {"if": {"x-revisit": target["$ref"]}, "then": target, "else": {"not": {"not": target}}}
        node["allOf"] = [*node.get("allOf", []), guard]
    return node


class Validator:
    def __init__(self, schema: Any, *, timed: bool = False) -> None:
        self._schema = schema
        self._keywords: dict[str, Any] = {"pattern": _TimedPattern} if timed else {}
        self._seconds = LONG_PATTERN_SECONDS if timed else PATTERN_SECONDS
        self._compiled = _build(schema, self._keywords)

    def suited_to(self, value: Any) -> "Validator":
        """The validator for a value that may be hostile: for a long one, every pattern is timed."""
        return self._timed if self._has_patterns and len(jsonio.dumps(value)) > LONG_BYTES else self

    def is_valid(self, value: Any) -> bool:
        return _run(self._compiled.is_valid, value, self._seconds)

    def iter_errors(self, value: Any) -> Iterator[jsonschema_rs.ValidationError]:
        """At most MAX_ERRORS of them and, of a large value, those near its start. Raises TooLargeToExplain."""
        if not sampling.is_large(value):
            return iter(self._errors(value))
        if self.is_valid(value):
            return iter(())
        part, cut = sampling.sample(value)
        altered = {path[:length] for path in cut for length in range(len(path) + 1)}

        def holds_for_the_whole(error: jsonschema_rs.ValidationError) -> bool:
            path, kind = tuple(map(str, error.instance_path)), error.kind.name
            if path not in altered or kind in _INHERITED or (kind == "required" and path not in cut):
                return True
            forms = getattr(error.kind, "context", [])
            return bool(forms) and all(any(map(holds_for_the_whole, form)) for form in forms)

        errors = list(filter(holds_for_the_whole, self._errors(part)))
        if not errors and not sampling.has_many_values(value):  # Long texts alone cannot make many errors.
            errors = self._errors(value)
        if not errors:
            raise TooLargeToExplain
        return iter(errors)

    def _errors(self, value: Any) -> list[jsonschema_rs.ValidationError]:
        _allowance.visited, _allowance.revisits = set(), _REVISITS
        return _run(lambda value: list(islice(self._explainer.iter_errors(value), MAX_ERRORS)), value, self._seconds)

    @cached_property
    def _has_patterns(self) -> bool:
        return b'"pattern"' in jsonio.dumps(self._schema)

    @cached_property
    def _timed(self) -> "Validator":
        return Validator(_whole_characters(self._schema), timed=True)

    @cached_property
    def _explainer(self) -> jsonschema_rs.Validator:
        text = jsonio.dumps(self._schema)
        if b'"$ref"' in text and (b'"anyOf"' in text or b'"oneOf"' in text):
            draft = self._schema.get("$schema", "")
            if "draft-0" not in draft or "draft-07" in draft:  # Older ones have no `if`.
                with contextlib.suppress(ValueError):
                    return _build(
                        _bounded(self._schema, "draft-07" in draft), {**self._keywords, "x-revisit": _Revisit}
                    )
        return self._compiled


def _run(check: Callable[[Any], T], value: Any, seconds: float) -> T:
    _allowance.seconds = seconds
    try:
        return check(value)
    except UnicodeEncodeError:
        return check(_whole_characters(value))


def _build(schema: Any, keywords: dict[str, Any]) -> jsonschema_rs.Validator:
    build = partial(jsonschema_rs.validator_for, offline=True, validate_formats=False)
    try:
        return build(schema, pattern_options=_LINEAR, keywords=keywords or None)
    except ValueError:
        keywords = {**keywords, "pattern": _TimedPattern}
        return build(_whole_characters(schema), pattern_options=_FOR_KEYS, keywords=keywords)


def _whole_characters(value: Any) -> Any:
    """JSON allows half of a surrogate pair and Rust does not, so another character is judged in its place."""
    if isinstance(value, str):
        return _SURROGATE.sub("\ufffd", value)
    if isinstance(value, dict):
        return {_whole_characters(key): _whole_characters(item) for key, item in value.items()}
    return [_whole_characters(item) for item in value] if isinstance(value, list) else value


def compile(schema: Any) -> Validator:
    """Draft 2020-12 unless `$schema` says otherwise. `format` is a note, not a rule. Raises InvalidSchema."""
    if not isinstance(schema, dict | bool):
        raise InvalidSchema('A schema is a JSON object, such as {"type": "object"}.')
    try:
        return Validator(schema)
    except jsonschema_rs.ValidationError as error:
        raise InvalidSchema(_explain(schema, error)) from None
    except ValueError as error:
        raise InvalidSchema(f"Not a valid JSON Schema: {error}.") from None


def _explain(schema: Any, error: jsonschema_rs.ValidationError) -> str:
    if isinstance(error.kind, jsonschema_rs.ValidationErrorKind.Referencing):
        rule = "A `$ref` must point inside the schema, and `$schema` to a known draft: nothing is fetched."
        return f"{rule} {error.message[:300]}."
    import jsonschema  # Slow to import, but it names the mistake inside a choice of forms.

    draft = {"$schema": str(schema.get("$schema"))}
    checker: Any = jsonschema.validators.validator_for(draft, default=jsonschema.Draft202012Validator)
    cause = jsonschema.exceptions.best_match(checker(checker.META_SCHEMA).iter_errors(schema))
    path, reason = (list(cause.absolute_path), cause.message) if cause else (error.instance_path, error.message)
    reason = reason.rpartition("ValueError: ")[2]  # The library wraps what `_TimedPattern` says.
    where = f" at `{'.'.join(map(str, path))}`" if path else ""
    return f"Not a valid JSON Schema{where}: {reason[:300]}."


def check(schema: Any) -> Validator:
    """What a schema must pass to be registered. Raises InvalidSchema."""
    if jsonio.deeper_than(schema, MAX_DEPTH):
        raise InvalidSchema(f"The schema is nested more than {MAX_DEPTH} levels deep.")
    if len(jsonio.dumps(schema)) > MAX_BYTES:
        raise InvalidSchema(f"The schema is larger than {MAX_BYTES:,} bytes.")
    return compile(schema)
