"""Hold a call's arguments to its tool's schema and fixed values."""

import copy
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from gateway.arguments import nested, problems, readings, repair
from gateway.arguments.problems import InvalidArguments, Problem
from gateway.arguments.repair import Edit
from gateway.arguments.visible import full_schema
from reach_core import jsonio
from registry import sampling, schema_parts, schemas
from registry.models import Tool
from registry.models.tools import per_tool
from registry.tool_rules import TENANT, USER, strings_in

MAX_ARGUMENTS = 10_000
MAX_DEPTH = 64
MAX_REPORTED_REPAIRS = 50


@dataclass(slots=True)
class Prepared:
    arguments: dict[str, Any]
    repairs: list[dict[str, Any]]


def prepare(tool: Tool, arguments: Any, *, tenant: str, user_id: str) -> Prepared:
    """Raises InvalidArguments. What was passed in is never changed."""
    contract = _contract(tool)
    fixed = contract.fixed_for(tenant, user_id)
    return contract.as_given(arguments, fixed) or contract.mended(arguments, fixed)


def as_given(tool: Tool, arguments: Any, *, tenant: str, user_id: str) -> Prepared | None:
    """The quick half of `prepare`: None unless the arguments are right as they are."""
    contract = _contract(tool)
    return contract.as_given(arguments, contract.fixed_for(tenant, user_id))


def bare_name(key: str) -> str:
    """What a lenient upstream may take a key for: `Tenant-ID` and `tenant_id[]` both reach `tenant_id`."""
    return re.sub(r"[\W_]", "", re.split(r"(?<=\w)[\[\x00]", key, maxsplit=1)[0]).casefold()


def _filled(value: Any, variables: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _filled(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, variables) for item in value]
    return variables.get(value, value) if isinstance(value, str) else value


class _Contract:
    def __init__(self, tool: Tool) -> None:
        self.schema = full_schema(tool)
        self.validator = schemas.compile(self.schema)
        self.synonyms = tool.synonyms or {}
        self.repairs = tool.validation != Tool.Validation.STRICT
        self.fixed = tool.fixed or {}
        self.needs_user = USER in strings_in(self.fixed)
        self.fixed_names = {bare_name(name) for name in self.fixed}
        declared = schema_parts.property_names(self.schema, self.schema)
        self.undeclared_fixed = [name for name in self.fixed if name not in declared]
        self.names = [name for name in declared if name not in self.fixed]
        self.known = frozenset(self.names)
        self.spellings = readings.Spellings(self.names)
        self.keys = nested.Keys.of(self.schema)
        self.open = schema_parts.allows_unnamed(self.schema)
        patterns = {
            p: True for part in schema_parts.facets(self.schema, self.schema) for p in part.get("patternProperties", ())
        }
        self.patterned = patterns and schemas.compile({"patternProperties": patterns, "additionalProperties": False})

    def fixed_for(self, tenant: str, user_id: str) -> dict[str, Any]:
        if self.needs_user and not user_id:
            reason = "this tool acts for the task's user, and this call has no task with a user_id"
            raise InvalidArguments([Problem((), "no_user", reason)])
        return _filled(self.fixed, {TENANT: tenant, USER: user_id}) if self.fixed else self.fixed

    def as_given(self, arguments: Any, fixed: dict[str, Any]) -> Prepared | None:
        if not isinstance(arguments, dict) or len(arguments) > MAX_ARGUMENTS:
            return None
        if self.known.issuperset(arguments) or not any(self._strangers(arguments)):
            try:
                valid = self.validator.suited_to(arguments).is_valid(self._judged(arguments, fixed))
                if valid and not any(self.keys.strangers(arguments)):
                    return Prepared({**arguments, **fixed} if fixed else arguments, [])
            except (ValueError, RecursionError):
                pass  # Nested too deeply, which `mended` says.
        return None

    def _judged(self, arguments: dict[str, Any], fixed: dict[str, Any]) -> dict[str, Any]:
        """The schema may require a fixed argument, and need not know of it."""
        if not fixed:
            return arguments
        return {**arguments, **{name: value for name, value in fixed.items() if name not in self.undeclared_fixed}}

    def _strangers(self, arguments: dict[str, Any]) -> tuple[list[str], list[str]]:
        """The keys that aim at a fixed argument, and the other unknown ones."""
        if self.open and not self.fixed:
            return [], []
        aimed, unknown = [], []
        for key in arguments:
            if key in self.known:
                continue
            if bare_name(key) in self.fixed_names:
                aimed.append(key)
            elif not self.open and not (self.patterned and self.patterned.is_valid({key: None})):
                unknown.append(key)
        return aimed, unknown

    def _inner_strangers(self, arguments: dict[str, Any]) -> Iterator[tuple[problems.Path, list[str], nested.Keys]]:
        own = {name: value for name, value in arguments.items() if name not in self.fixed}
        return islice(self.keys.strangers(own), schemas.MAX_ERRORS)

    def _respellings(self, arguments: dict[str, Any]) -> list[Edit]:
        return [
            edit
            for path, keys, inner in self._inner_strangers(arguments)
            for edit in repair.renames(path, schema_parts.descend(arguments, list(path)), keys, inner.spellings)
        ]

    def mended(self, given: Any, fixed: dict[str, Any]) -> Prepared:
        try:
            return self._mend(given, fixed)
        except schemas.TooLargeToExplain:
            reason = f"they break the schema, and past {sampling.MAX_VALUES:,} values only their start is explained"
            raise InvalidArguments([Problem((), "size", reason)]) from None

    def _mend(self, given: Any, fixed: dict[str, Any]) -> Prepared:
        repairs = []
        if not isinstance(given, dict):
            reading = (
                readings.Reading("no_arguments", {}) if given in (None, "") else readings.as_type(given, ["object"])
            )
            if not self.repairs or not reading or not isinstance(reading.value, dict):
                raise InvalidArguments([Problem((), "type", "object", problems.shown(given))])
            repairs.append(repair.report((), reading.kind, given, reading.value))
            given = reading.value
        if len(given) > MAX_ARGUMENTS:
            raise InvalidArguments([Problem((), "size", f"at most {MAX_ARGUMENTS:,} arguments", f"{len(given):,}")])
        if jsonio.deeper_than(given, MAX_DEPTH):
            raise InvalidArguments([Problem((), "depth", f"nested more than {MAX_DEPTH} levels deep")])

        arguments = dict(given)  # The repairer copies what lies deeper, where it changes it.
        validator = self.validator.suited_to(arguments)
        aimed, unknown = self._strangers(arguments)
        repairer = repair.Repairer(self.schema, validator, self.synonyms, arguments)
        if self.repairs:
            ignored = [Edit((key,), "fixed") for key in aimed]
            repairer.apply(ignored + repair.renames((), arguments, unknown, self.spellings))
            repairs += [report for _, report in repairer.done]
            repairer.done.clear()
            aimed, unknown = self._strangers(arguments)
        arguments.update(self._judged({}, self._typed(fixed)))
        errors = (
            repairer.run(lambda: self._respellings(arguments)) if self.repairs else validator.iter_errors(arguments)
        )
        repairs += [report for edit, report in repairer.done if edit.path[0] not in fixed]
        repairs = _shortened(repairs)

        # A misspelt name may have been put right since.
        strangers = [key for key in [*aimed, *unknown] if key in arguments]
        found = [problems.unknown((key,), self.names) for key in strangers]
        for path, keys, inner in self._inner_strangers(arguments):
            found += [problems.unknown((*path, key), inner.names) for key in keys[: schemas.MAX_ERRORS]]
            if len(found) >= schemas.MAX_ERRORS:
                break
        named = {problem.path for problem in found}
        for problem in problems.explain(self.schema, arguments, errors, fixed):
            if problem.path in repairer.defaulted:  # The schema's default breaks the schema.
                problem = problems.missing(self.schema, problem.path)
            elif problem.path[:1] in named or problem.path in named:
                continue
            found.append(problem)
        if found:
            raise InvalidArguments(found, repairs)
        return Prepared({**fixed, **arguments}, repairs)

    def _typed(self, fixed: dict[str, Any]) -> dict[str, Any]:
        """A user's id is text, and the tool may want it as a number, however strict it is with the model."""
        typed = copy.deepcopy(fixed)
        for error in self.validator.iter_errors(fixed) if fixed else ():
            wanted = error.kind.as_dict()["types"] if error.kind.name == "type" and error.instance_path else []
            if (reading := readings.as_type(error.instance, wanted)) and reading.kind == "quoted_number":
                Edit(problems.located(typed, error), *reading).apply(typed)
        return typed


def _shortened(repairs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The report goes into a model's context, so past a limit the rest are counted by place and kind."""
    counts: dict[tuple[str, str], dict[str, Any]] = {}
    for item in repairs[MAX_REPORTED_REPAIRS:]:
        path = re.sub(r"\[\d+\]", "[*]", item["path"]) if len(counts) < MAX_REPORTED_REPAIRS else "*"
        summary = {"path": path, "kind": item["kind"], "count": 0, "message": item["message"]}
        counts.setdefault((path, item["kind"]), summary)["count"] += 1
    return [*repairs[:MAX_REPORTED_REPAIRS], *counts.values()]


_contract = per_tool(_Contract)
