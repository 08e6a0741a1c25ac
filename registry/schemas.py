"""The one JSON Schema validator. It fetches no `$ref`, and no `pattern` can stall it.

Patterns run on an engine that takes linear time. The few that it cannot take (look-around, back-references,
long counted repeats) run on a backtracking one, and share one allowance of CPU time in each validation.
"""

import re
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar
from urllib.parse import unquote

import jsonschema_rs

from reach_core import jsonio

T = TypeVar("T")

MAX_BYTES = 2_000_000
MAX_DEPTH = 100
PATTERN_SECONDS = 0.05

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


class _TimedPattern:
    """Stands in for the `pattern` keyword."""

    def __init__(self, parent_schema: dict[str, Any], value: Any, schema_path: list[str | int]) -> None:
        import regex

        self.pattern = value
        try:
            self._linear = jsonschema_rs.validator_for({"pattern": value}, pattern_options=_LINEAR)
        except ValueError:
            self._linear = None  # type: ignore[assignment]
            # In ECMAScript, `$` does not match before a final newline, and `\d` and `\w` are ASCII.
            strict = _PATTERN_TOKEN.sub(lambda token: r"\Z" if token[0] == "$" else token[0], value)
            try:
                self._search = regex.compile(strict, 0 if r"\p" in value.lower() else regex.ASCII).search
            except regex.error as error:
                raise ValueError(f"`{value}` is not a regular expression: {error}") from None

    def validate(self, instance: Any) -> None:
        if not isinstance(instance, str):
            return
        if not (self._linear.is_valid(instance) if self._linear else self._matches(instance)):
            raise ValueError(f"expected text that matches the pattern {self.pattern}")

    def _matches(self, text: str) -> bool:
        started = time.thread_time()
        try:
            if _allowance.seconds <= 0:
                raise TimeoutError
            return self._search(text, timeout=_allowance.seconds) is not None
        except TimeoutError:
            _allowance.seconds = 0
            raise ValueError(f"checking the pattern {self.pattern} takes too long on this text") from None
        finally:
            _allowance.seconds -= time.thread_time() - started


class Validator:
    def __init__(self, compiled: jsonschema_rs.Validator) -> None:
        self._compiled = compiled

    def is_valid(self, value: Any) -> bool:
        return _run(self._compiled.is_valid, value)

    def iter_errors(self, value: Any) -> Iterator[jsonschema_rs.ValidationError]:
        return iter(_run(lambda value: list(self._compiled.iter_errors(value)), value))


def _run(check: Callable[[Any], T], value: Any) -> T:
    _allowance.seconds = PATTERN_SECONDS
    try:
        return check(value)
    except UnicodeEncodeError:
        return check(_whole_characters(value))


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
    options: dict[str, Any] = {"offline": True, "validate_formats": False}
    try:
        try:
            return Validator(jsonschema_rs.validator_for(schema, pattern_options=_LINEAR, **options))
        except ValueError:
            return Validator(
                jsonschema_rs.validator_for(
                    _whole_characters(schema), pattern_options=_FOR_KEYS, keywords={"pattern": _TimedPattern}, **options
                )
            )
    except jsonschema_rs.ValidationError as error:
        raise InvalidSchema(_explain(schema, error)) from None
    except ValueError as error:
        raise InvalidSchema(f"Not a valid JSON Schema: {error}.") from None


def _explain(schema: Any, error: jsonschema_rs.ValidationError) -> str:
    if isinstance(error.kind, jsonschema_rs.ValidationErrorKind.Referencing):
        return f"A `$ref` must point inside the schema itself, as nothing is fetched. {error.message[:300]}."
    import jsonschema  # Slow to import, but it names the mistake inside a choice of forms.

    checker = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    try:
        checker.check_schema(schema, format_checker=None)
        path, reason = error.instance_path, error.message
    except jsonschema.SchemaError as mistake:
        cause = jsonschema.exceptions.best_match([mistake])
        path, reason = list(cause.absolute_path), cause.message
    where = f" at `{'.'.join(map(str, path))}`" if path else ""
    return f"Not a valid JSON Schema{where}: {reason[:300]}."


def check(schema: Any) -> Validator:
    """What a schema must pass to be registered. Raises InvalidSchema."""
    if jsonio.deeper_than(schema, MAX_DEPTH):
        raise InvalidSchema(f"The schema is nested more than {MAX_DEPTH} levels deep.")
    if len(jsonio.dumps(schema)) > MAX_BYTES:
        raise InvalidSchema(f"The schema is larger than {MAX_BYTES:,} bytes.")
    return compile(schema)


def resolve(root: Any, reference: str) -> Any:
    """What a reference such as `#/$defs/order` points to, or None."""
    if reference != "#" and not reference.startswith("#/"):
        return None
    steps = unquote(reference).split("/")[1:]
    return descend(root, [step.replace("~1", "/").replace("~0", "~") for step in steps])


def descend(node: Any, steps: list[Any]) -> Any:
    try:
        for step in steps:
            node = node[int(step)] if isinstance(node, list) else node[str(step)]
    except (LookupError, TypeError, ValueError):
        return None
    return node


def facets(root: Any, node: Any, *, certain: bool = False) -> list[dict[str, Any]]:
    """`node` and every schema that may describe the same value or, with `certain`, that always does."""
    found: dict[int, dict[str, Any]] = {}
    queue = [node]
    for node in queue:
        if not isinstance(node, dict) or id(node) in found:
            continue
        found[id(node)] = node
        if isinstance(node.get("$ref"), str):
            queue.append(resolve(root, node["$ref"]))
        queue += node.get("allOf", [])
        if not certain:
            queue += [*node.get("anyOf", []), *node.get("oneOf", []), node.get("then"), node.get("else")]
            queue += [*node.get("dependentSchemas", {}).values(), *node.get("dependencies", {}).values()]
    return list(found.values())


def property_names(root: Any, node: Any) -> list[str]:
    """The keys that the schema names for the object that `node` describes."""
    parts = facets(root, node)
    return list(dict.fromkeys(name for p in parts for name in [*p.get("properties", ()), *p.get("required", ())]))


def allows_unnamed(root: Any) -> bool:
    """Whether a request schema takes arguments that it does not name: it says so, or it declares no properties."""
    parts = facets(root, root)
    rules = [part[key] for part in parts for key in ("additionalProperties", "unevaluatedProperties") if key in part]
    if rules:
        return any(rule is not False for rule in rules)
    return not any(part.get("properties") for part in parts)


def facets_at(root: Any, names: list[str]) -> list[dict[str, Any]]:
    """The schemas of the argument at a path of names, and of its items if it is a list."""
    parts = facets(root, root)
    for name in names:
        children = [part.get("properties", {}).get(name, part.get("additionalProperties")) for part in parts]
        found: dict[int, dict[str, Any]] = {}
        for child in children:
            for part in facets(root, child):
                if id(part) not in found:
                    found[id(part)] = part
                    children += [part.get("items"), *part.get("prefixItems", [])]
        parts = list(found.values())
    return parts
