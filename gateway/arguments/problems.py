"""Say what is wrong with arguments, so that a model can put it all right in one try."""

import difflib
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from jsonschema_rs import ValidationError

from reach_core import jsonio
from reach_core.errors import ReachError
from reach_core.jsonio import as_text
from registry import schema_parts
from registry.tool_rules import folded

Path = tuple[str | int, ...]

MAX_LISTED = 50
_MAX_CHOICES = 30
_BOUNDS = {
    "minimum": "a number of at least {}",
    "maximum": "a number of at most {}",
    "exclusiveMinimum": "a number above {}",
    "exclusiveMaximum": "a number below {}",
    "multipleOf": "a multiple of {}",
    "minLength": "at least {} characters",
    "maxLength": "at most {} characters",
    "minItems": "at least {} items",
    "maxItems": "at most {} items",
    "minProperties": "at least {} keys",
    "maxProperties": "at most {} keys",
}
_WITHOUT_THE_VALUE = {*_BOUNDS, "required", "additionalProperties", "unevaluatedProperties", "anyOf", "oneOf", "not"}


@dataclass(slots=True)
class Problem:
    path: Path
    kind: str
    expected: str
    got: str = ""
    choices: Sequence[Any] = ()  # The valid names or values.
    word: str | None = None  # What was given in place of one of them.

    def describe(self) -> dict[str, Any]:
        close = _closest(self.word or "", self.choices, 1, 0.6)
        listed = self.choices
        if len(listed) > _MAX_CHOICES:
            listed = _closest(self.word or "", listed, _MAX_CHOICES, 0) or listed[:_MAX_CHOICES]
        more = f" and {len(self.choices) - len(listed)} more" if len(self.choices) > len(listed) else ""
        expected = f"{self.expected} {', '.join(map(shown, listed))}{more}" if listed else self.expected
        if self.kind == "unknown":
            message = f"unknown argument, expected {expected}."
        elif self.kind == "required":
            message = f"required but missing, expected {expected}."
        else:
            message = f"expected {expected}, got {self.got}." if self.got else f"{expected}."
        detail = {"path": path_text(self.path), "kind": self.kind, "expected": expected, "message": message}
        if close:
            return {**detail, "message": f"{message} Did you mean {shown(close[0])}?", "nearest": close[0]}
        return detail


class InvalidArguments(ReachError):
    code = "invalid_arguments"
    status = 422

    def __init__(self, problems: list[Problem], repairs: list[dict[str, Any]] | None = None) -> None:
        details = [problem.describe() for problem in problems[:MAX_LISTED]]
        lines = [f"- {detail['path'] or 'arguments'}: {detail['message']}" for detail in details]
        if len(problems) > MAX_LISTED:
            lines.append(f"- and at least {len(problems) - MAX_LISTED:,} more problems.")
        super().__init__("\n".join(["Invalid arguments. Nothing was sent.", *lines]), details=details)
        self.repairs = repairs or []
        refused = [(names_of(p.path), p.word) for p in problems[:MAX_LISTED] if p.kind == "enum" and p.word]
        self.refused_values = [(path, word) for path, word in dict.fromkeys(refused) if _could_be_a_synonym(word)]


def _could_be_a_synonym(word: str) -> bool:
    return len(word) <= 100 and word.isprintable()


def path_text(path: Path) -> str:
    text = "".join(f"[{step}]" if isinstance(step, int) else f".{step[:100]}" for step in path).removeprefix(".")
    return text.encode(errors="backslashreplace").decode()


def names_of(path: Path) -> str:
    """A path as the synonym table writes it: without positions in lists."""
    return ".".join(step for step in path if isinstance(step, str))


def shown(value: Any) -> str:
    text = jsonio.dumps(value).decode()
    return text if len(text) <= 100 else text[:97] + "..."


def _closest(word: str, choices: Sequence[Any], count: int, cutoff: float) -> list[Any]:
    if not word:
        return []
    by_spelling = {folded(as_text(choice)[:100]): choice for choice in choices}
    word = folded(word[:100])
    close = difflib.get_close_matches(word, by_spelling, count, cutoff)
    close = close or [name for name in by_spelling if min(len(name), len(word)) > 3 and (name in word or word in name)]
    return [by_spelling[name] for name in close[:count]]


def unknown(path: Path, known: list[str]) -> Problem:
    return Problem(path, "unknown", "one of" if known else "none", choices=known, word=str(path[-1]))


def holder(root: Any, error: ValidationError) -> dict[str, Any]:
    """The schema that has the keyword which failed."""
    found = schema_parts.descend(root, error.schema_path[:-1])
    return found if isinstance(found, dict) else {}


def located(value: Any, error: ValidationError) -> Path:
    """The error's path, with keys that look like numbers kept as text."""
    path: list[str | int] = []
    for step in error.instance_path:
        path.append(str(step) if isinstance(value, dict) else step)
        value = schema_parts.descend(value, path[-1:])
    return tuple(path)


def unexpected_keys(error: ValidationError) -> list[str]:
    closed = error.kind.name in ("additionalProperties", "unevaluatedProperties")
    return error.kind.as_dict()["unexpected"] if closed else []


def branches(error: ValidationError) -> list[list[ValidationError]]:
    """If the value fits none of several forms, why not, for each."""
    found = getattr(error.kind, "context", [])
    return found if all(found) else []


def missing(root: Any, path: Path) -> Problem:
    parts = schema_parts.facets_at(root, [step for step in path if isinstance(step, str)])[:1]
    parts = schema_parts.facets(root, parts[0], certain=True) if parts else []
    if options := next((part["enum"] for part in parts if "enum" in part), None):
        return Problem(path, "required", "one of", choices=options)
    types = next((part["type"] for part in parts if "type" in part), "a value")
    return Problem(path, "required", types if isinstance(types, str) else " or ".join(types))


def explain(root: Any, value: Any, errors: Iterable[ValidationError], fixed: Collection[str] = ()) -> list[Problem]:
    """Nothing that is said quotes the arguments named in `fixed`."""
    found: dict[Any, Problem] = {}
    for error in errors:
        for problem in _explain(root, value, error, fixed):
            found.setdefault((problem.path, problem.kind), problem)
    # A list of the valid values says the type too.
    return [problem for (path, kind), problem in found.items() if kind != "type" or (path, "enum") not in found]


def _explain(root: Any, value: Any, error: ValidationError, fixed: Collection[str]) -> Iterator[Problem]:
    path, keyword = located(value, error), error.kind.name
    if path and path[0] in fixed:
        yield Problem(path[:1], "fixed", "the operator sets this argument, and its value does not fit the tool")
    elif fixed and not path and keyword not in _WITHOUT_THE_VALUE:
        yield Problem(path, keyword, f"together they break the schema's `{keyword}` rule")
    elif keyword == "required":
        yield missing(root, (*path, error.kind.as_dict()["property"]))
    elif keys := unexpected_keys(error):
        known = schema_parts.property_names(root, holder(root, error))
        yield from (unknown((*path, key), known) for key in keys)
    elif keyword in ("enum", "const"):
        word = None if error.instance is None or isinstance(error.instance, dict | list) else as_text(error.instance)
        yield Problem(path, "enum", "one of", shown(error.instance), options_of(error), word)
    elif keyword == "type":
        yield Problem(path, keyword, " or ".join(error.kind.as_dict()["types"]), shown(error.instance))
    elif keyword in _BOUNDS:
        whole = schema_parts.descend(value, list(path))  # The error may hold only its start.
        got = str(len(whole)) if isinstance(whole, str | list | dict) else shown(error.instance)
        yield Problem(path, keyword, _BOUNDS[keyword].format(*error.kind.as_dict().values()), got)
    elif keyword == "pattern":
        yield Problem(path, keyword, f"text that matches the pattern {error.kind.value}", shown(error.instance))
    elif forms := branches(error):
        yield from _explain_forms(path, [explain(root, value, errors, fixed) for errors in forms])
    elif keyword == "not":
        rule = error.kind.as_dict()["schema"]
        twice = isinstance(rule, dict) and list(rule) == ["not"]
        yield Problem(path, keyword, "does not fit its schema" if twice else f"must not fit {shown(rule)}")
    elif keyword == "oneOf":
        yield Problem(path, keyword, "fits several of the allowed forms, and must fit exactly one")
    else:
        yield Problem(path, keyword, re.sub(r"(?s)^(.{100}).{4,}(.{200})$", r"\1...\2", error.message))


def options_of(error: ValidationError) -> list[Any]:
    facts = error.kind.as_dict()
    return facts["options"] if error.kind.name == "enum" else [facts["expected_value"]]


def _explain_forms(path: Path, forms: list[list[Problem]]) -> Iterator[Problem]:
    """Speak of the form that the model was aiming at, if that is clear."""
    plausible = [form for form in forms if not any(p.path == path and p.kind == "type" for p in form)] or forms
    # A wrong tag, such as `type: "card"` against the form for "bank", rules a form out.
    untagged = [f for f in plausible if not any(len(p.path) == len(path) + 1 and _is_tag(p) for p in f)]
    if not untagged:
        untagged = [[p for p in form if len(p.path) == len(path) + 1 and _is_tag(p)][:1] for form in plausible]
    if len(untagged) == 1:
        yield from untagged[0]
        return
    everything = [problem for form in untagged for problem in form]
    first = everything[0]
    if all((p.path, p.kind) == (first.path, "enum") for p in everything):
        options = list({shown(option): option for p in everything for option in p.choices}.values())
        yield Problem(first.path, "enum", "one of", first.got, options, first.word)
    elif all((p.path, p.kind) == (first.path, "type") for p in everything):
        yield Problem(first.path, "type", " or ".join(dict.fromkeys(p.expected for p in everything)), first.got)
    else:
        reasons = [
            " ".join(f"{d['path']}: {d['message']}" for d in map(Problem.describe, form[:3]))[:400]
            for form in sorted(untagged, key=len)[:4]
        ]
        listed = " OR ".join(f"({reason})" for reason in dict.fromkeys(reasons))
        yield Problem(path, "anyOf", f"fits none of the allowed forms. Fix {listed}")


def _is_tag(problem: Problem) -> bool:
    return problem.kind == "enum" and len(problem.choices) == 1
