"""Repair what has one possible meaning.

Only a place where the validator found an error is touched, so valid input never changes. One repair may
uncover the next, as with quoted numbers inside a JSON string, so this goes in rounds.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from jsonschema_rs import ValidationError

from gateway.arguments import problems, readings
from gateway.arguments.problems import Path
from reach_core import jsonio
from registry import schema_parts, schemas

_ROUNDS = 10
_MAX_REPORTED_BYTES = 200
_MESSAGES = {
    "quoted_number": "Read the quoted number as a number.",
    "quoted_boolean": "Read the quoted word as a boolean.",
    "number_as_text": "Read the whole number as text.",
    "json_string": "Parsed the JSON inside the string.",
    "single_value": "Put the single value in a list.",
    "enum_spelling": "Used the allowed value's spelling.",
    "synonym": "Replaced a synonym with the allowed value.",
    "key_spelling": "Used the argument's declared spelling.",
    "null_removed": "Left out the null.",
    "no_arguments": "Read it as no arguments.",
    "default": "Used the default of a required argument.",
    "fixed": "Ignored: the operator sets this argument.",
}


@dataclass(slots=True)
class Edit:
    path: Path
    kind: str
    value: Any = None  # The new value, or the new name of the key.

    def apply(self, arguments: Any) -> dict[str, Any]:
        """Change the arguments, and say what changed."""
        parent: Any = schema_parts.descend(arguments, list(self.path[:-1]))
        key = self.path[-1]
        if self.kind == "key_spelling":
            parent[self.value] = parent.pop(key)
            return report((*self.path[:-1], self.value), self.kind, key, self.value)
        if self.kind in ("null_removed", "fixed"):
            return report(self.path, self.kind, parent.pop(key))
        before = None if self.kind == "default" else parent[key]
        parent[key] = self.value
        return report(self.path, self.kind, before, self.value)


def report(path: Path, kind: str, *values: Any) -> dict[str, Any]:
    change = {
        side: value if len(jsonio.dumps(value)) <= _MAX_REPORTED_BYTES else problems.shown(value)
        for side, value in zip(("from", "to"), values, strict=False)
        if (side, kind) != ("from", "default")
    }
    return {"path": problems.path_text(path), "kind": kind, **change, "message": _MESSAGES[kind]}


class Repairer:
    """Repairs one call's arguments in place. A list or an object inside them is copied before it is changed."""

    def __init__(
        self, root: Any, validator: schemas.Validator, synonyms: dict[str, dict[str, list[str]]], arguments: Any
    ) -> None:
        self._root = root
        self._validator = validator
        self._synonyms = synonyms
        self._arguments = arguments
        self._enums: dict[tuple[str, bytes], readings.Options] = {}
        self._copies: dict[int, Any] = {}
        self.done: list[tuple[Edit, dict[str, Any]]] = []
        self.defaulted: set[Path] = set()

    def run(self, respell: Callable[[], list[Edit]]) -> list[ValidationError]:
        """Return the errors that remain. `respell` mends the unknown keys that the validator lets pass."""
        errors = list(self._validator.iter_errors(self._arguments))
        for _ in range(_ROUNDS):
            if len(errors) == schemas.MAX_ERRORS:
                break
            edits = self._merge(edit for error in errors for edit in self._edits_for(error)) or respell()
            if not edits:
                break
            self.apply(edits)
            errors = list(self._validator.iter_errors(self._arguments))
        return errors

    def apply(self, edits: list[Edit]) -> None:
        # Deepest first, while the paths still hold.
        for edit in sorted(edits, key=lambda edit: -len(edit.path)):
            self._copy_down_to(edit.path[:-1])
            self.done.append((edit, edit.apply(self._arguments)))
            if edit.kind == "default":
                self.defaulted.add(edit.path)

    def _copy_down_to(self, path: Path) -> None:
        node = self._arguments
        for step in path:
            if id(node[step]) not in self._copies:
                node[step] = node[step].copy()
                self._copies[id(node[step])] = node[step]
            node = node[step]

    def _merge(self, edits: Iterable[Edit]) -> list[Edit]:
        """One edit for each place. An enum knows more than a type does."""
        by_path: dict[Path, Edit] = {}
        for edit in edits:
            if edit.path not in by_path or edit.kind == "synonym":
                by_path[edit.path] = edit
        claimed: set[Path] = set()
        merged = []
        for edit in sorted(by_path.values(), key=lambda edit: edit.kind == "default"):
            target = (*edit.path[:-1], edit.value) if edit.kind == "key_spelling" else edit.path
            if target not in claimed:
                claimed.add(target)
                merged.append(edit)
        return merged

    def _edits_for(self, error: ValidationError) -> list[Edit]:
        path, keyword = problems.located(self._arguments, error), error.kind.name
        try:
            value = self._arguments
            for step in path:
                value = value[step]
        except LookupError:  # The validator saw a stand-in for a key with half a surrogate pair.
            return []
        if value is None:
            return [Edit(path, "null_removed")] if isinstance(path[-1], str) else []
        if keyword == "required":
            return self._supply(path, value, error)
        if keys := problems.unexpected_keys(error):
            known = schema_parts.property_names(self._root, problems.holder(self._root, error))
            return renames(path, value, keys, readings.Spellings(known))
        if forms := problems.branches(error):
            return self._choose(path, value, forms)
        if not path:
            return []
        if keyword == "type":
            reading = readings.as_type(value, error.kind.as_dict()["types"])
            return [Edit(path, *reading)] if reading else []
        if keyword in ("enum", "const"):
            options = self._options(path, value, problems.options_of(error))
            return options if len(options) == 1 else []
        return []

    def _options(self, path: Path, value: Any, options: list[Any]) -> list[Edit]:
        key = (problems.names_of(path), jsonio.dumps(options))
        if key not in self._enums:
            self._enums[key] = readings.Options(options, self._synonyms.get(key[0], {}))
        return [Edit(path, *reading) for reading in self._enums[key].readings(value)]

    def _supply(self, path: Path, value: dict[str, Any], error: ValidationError) -> list[Edit]:
        name = error.kind.as_dict()["property"]
        if name in value:  # The validator saw only the start of a large object.
            return []
        holder = problems.holder(self._root, error)
        parts = [*schema_parts.facets(self._root, holder, certain=True), *self._certain(path)]
        declared = set(schema_parts.names_in(parts))
        undeclared = [key for key in value if key not in declared]
        if readings.Spellings(undeclared).all(name):
            edits = renames(path, value, undeclared, readings.Spellings([name, *declared]))
            return [edit for edit in edits if edit.value == name]
        own = [part["properties"][name] for part in parts if name in part.get("properties", ())]
        defaults = [
            part["default"]
            for node in own
            for part in schema_parts.facets(self._root, node, certain=True)
            if "default" in part
        ]
        if not defaults or defaults.count(defaults[0]) < len(defaults) or (*path, name) in self.defaulted:
            return []
        return [Edit((*path, name), "default", defaults[0])]

    def _certain(self, path: Path) -> list[dict[str, Any]]:
        """The schemas that describe the value at `path` whichever form it takes."""
        parts = schema_parts.facets(self._root, self._root, certain=True)
        for step in path:
            nodes = [p.get("items") if isinstance(step, int) else p.get("properties", {}).get(step) for p in parts]
            parts = [part for node in nodes for part in schema_parts.facets(self._root, node, certain=True)]
        return parts

    def _choose(self, path: Path, value: Any, forms: list[list[ValidationError]]) -> list[Edit]:
        """Repair towards one of several forms only if every form within reach asks for the same edits."""
        listed = [
            option
            for errors in forms
            for error in errors
            if error.kind.name in ("enum", "const") and len(error.instance_path) == len(path)
            for option in problems.options_of(error)
        ]
        if len(options := self._options(path, value, listed)) > 1 or (options and options[0].kind == "synonym"):
            return options if len(options) == 1 else []
        plans, rivals = [], 0
        for errors in forms:
            edits = [self._edits_for(error) for error in errors]
            # An enum's repair settles a type error in the same place.
            touched = {edit.path for found in edits for edit in found}
            unmended = [
                error
                for found, error in zip(edits, errors, strict=True)
                if not found and problems.located(self._arguments, error) not in touched
            ]
            if not unmended:
                plans.append(self._merge(edit for found in edits for edit in found))
            elif not any(error.kind.name in ("type", "enum", "const") for error in unmended):
                rivals += 1  # The model may have meant this form, and left something out.
        if rivals:
            plans = [plan for plan in plans if not any(edit.kind == "default" for edit in plan)]
        # Between 5 and ["5"], or a form that was given in full and one that needs defaults, the nearer is meant.
        plans = [p for p in plans if not any(edit.kind in ("single_value", "default") for edit in p)] or plans
        outcomes = {frozenset((edit.path, jsonio.dumps(edit.value)) for edit in plan) for plan in plans}
        return plans[0] if len(outcomes) == 1 else []


def renames(path: Path, value: dict[str, Any], keys: list[str], known: readings.Spellings) -> list[Edit]:
    """Rename a key that can mean one name only, unless that name is given too or another key also means it."""
    claims: dict[str, list[str]] = {}
    for key in keys:
        if key in value and (name := known.only(key)) is not None and name not in value:
            claims.setdefault(name, []).append(key)
    return [Edit((*path, keys[0]), "key_spelling", name) for name, keys in claims.items() if len(keys) == 1]
