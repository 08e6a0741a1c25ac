"""Create and update the tools that a source offers, keeping what the operator has changed since.

Each imported tool holds a digest of every field as the source last gave it. A part that no longer matches
its digest was edited by the operator, and stays. Objects are compared two levels down, so an edit to one
argument does not hold back the source's changes to another.
"""

import copy
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction

from reach_core import jsonio
from reach_core.errors import Conflict, InvalidRequest
from registry import audit, cache
from registry.models import Tenant, Tool
from registry.models.base import validate_name

Progress = Callable[[str, int, int], None]  # The stage, how many are done, and how many there are.
Verb = Literal["created", "updated", "unchanged", "disabled"]

MAX_PREFIX_CHARS = 60
_LEVELS = 2
_BATCH = 100
_ABSENT: Any = object()


@dataclass(slots=True)
class Offer:
    key: str  # What identifies it at the source, such as "GET /orders".
    tool: Tool  # Unsaved.


@dataclass(slots=True)
class Skipped:
    key: str
    reason: str


@dataclass(slots=True)
class Difference:
    path: str  # Such as "request_schema.properties.limit".
    before: Any
    after: Any


@dataclass(slots=True)
class ToolChange:
    verb: Verb
    key: str
    tool: Tool
    before: Tool | None = None
    differences: list[Difference] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)  # Paths that the operator edited.
    conflicts: list[Difference] = field(default_factory=list)  # Those of them that the source changed too.


@dataclass(slots=True)
class Plan:
    changes: list[ToolChange] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def summary(self) -> str:
        counts = Counter(change.verb for change in self.changes)
        totals = [f"{counts[verb]:,} {verb}" for verb in ("created", "updated", "unchanged", "disabled")]
        return ", ".join([*totals, f"{len(self.skipped):,} skipped"])


def no_progress(stage: str, done: int, total: int) -> None:
    pass


def check_prefix(prefix: str) -> None:
    try:
        validate_name(prefix)
    except ValidationError as error:
        raise InvalidRequest(f"`{prefix}` cannot start a tool's name. {error.messages[0]}") from None
    if len(prefix) > MAX_PREFIX_CHARS or prefix.endswith("."):
        raise InvalidRequest(f"The name's prefix has at most {MAX_PREFIX_CHARS} characters, and no dot at its end.")


def tool_name(prefix: str, raw: str) -> str:
    """A valid name that stays the same from one import to the next."""
    word = re.sub(r"[^\w.\-]+", "_", raw).strip("_") or "tool"
    name = f"{prefix}.{word}"
    return name if len(name) <= 200 else f"{name[:191]}_{_digest(raw)[:8]}"


def remembered(prefix: str, tenant: Tenant | None) -> dict[str, Any]:
    """The options of the last import under this prefix."""
    marks = Tool.objects.filter(import_prefix=prefix, tenant=tenant).values_list("imported", flat=True)
    return (marks.order_by("-pk").first() or {}).get("options", {})


def plan(
    prefix: str,
    tenant: Tenant | None,
    offers: Sequence[Offer],
    *,
    source: str,
    fields: Iterable[str],
    gone: bool = True,
    present: Collection[str] = (),
    options: dict[str, Any] | None = None,
    progress: Progress = no_progress,
) -> Plan:
    """Work out what saving `offers` would change. Nothing is written.

    `fields` are those that the source decides. With `gone`, a tool from the same `source` is disabled if its key
    is neither offered nor `present`.
    """
    check_prefix(prefix)
    fields = list(dict.fromkeys([*fields, "enabled"]))
    owned = Tool.objects.filter(tenant=tenant)
    rows = list(owned.filter(import_prefix=prefix) | owned.filter(name__startswith=f"{prefix}."))
    by_name = {row.name: row for row in rows}
    ours = [row for row in rows if row.import_prefix == prefix and row.imported.get("source") == source]
    # The key comes first, so a tool keeps its name when the operator or the source renames it.
    by_key = {row.imported["key"]: row for row in ours}
    keys = {*present, *(offer.key for offer in offers)}
    claimed = {row.name for key, row in by_key.items() if key in keys}

    result = Plan()
    for done, offer in enumerate(offers, 1):
        offer.tool.tenant = tenant
        try:
            row = by_key.get(offer.key) or _namesake(offer, by_name, claimed, prefix)
            change = _change(offer, row, fields)
            if change.verb != "unchanged":
                change.tool.clean_fields(exclude={"tenant"})
                change.tool.clean()
        except ValidationError as error:
            result.skipped.append(Skipped(offer.key, _reason(error, offer.key in by_key)))
        else:
            change.tool.import_prefix = prefix
            change.tool.imported = {
                **change.tool.imported,
                "source": source,
                "key": offer.key,
                "options": options or {},
            }
            result.changes.append(change)
        progress("Checking", done, len(offers))
    for row in ours if gone else ():
        if row.name not in claimed and row.imported["digests"]["enabled"] == _digest(True) and row.enabled:
            tool = copy.copy(row)
            tool.enabled = False
            tool.imported = {**row.imported, "digests": {**row.imported["digests"], "enabled": _digest(False)}}
            result.changes.append(ToolChange("disabled", row.imported["key"], tool, row))
    return result


def _namesake(offer: Offer, by_name: dict[str, Tool], claimed: set[str], prefix: str) -> Tool | None:
    name = offer.tool.name
    if name in claimed:
        name = offer.tool.name = f"{name[:191]}_{_digest(offer.key)[:8]}"
    claimed.add(name)
    row = by_name.get(name)
    if row is None or (row.import_prefix == prefix and row.kind == offer.tool.kind):
        return row
    same = all(getattr(row, part) == getattr(offer.tool, part) for part in ("endpoint", "method", "upstream_name"))
    if same and not row.import_prefix:  # As after `reach export` and `reach apply`.
        return row
    raise ValidationError(f"Another tool is already named `{name}`.")


def _reason(error: ValidationError, exists: bool) -> str:
    named = error.message_dict.items() if hasattr(error, "error_dict") else [("", error.messages)]
    reason = " ".join(f"{name}: {text}".removeprefix(": ") for name, texts in named for text in texts)
    return f"Left as it is, because with the source's changes it would be invalid. {reason}" if exists else reason


def _change(offer: Offer, row: Tool | None, fields: list[str]) -> ToolChange:
    offered = {name: getattr(offer.tool, name) for name in fields}
    digests = {name: _digests(value, _LEVELS) for name, value in offered.items()}
    if row is None:
        offer.tool.imported = {"digests": digests}
        return ToolChange("created", offer.key, offer.tool)
    change = ToolChange("unchanged", offer.key, copy.copy(row), row)
    last = row.imported.get("digests", {})
    for name, value in offered.items():
        merged = _merge(name, last.get(name, digests[name]), getattr(row, name), value, _LEVELS, change)
        setattr(change.tool, name, merged)
    change.tool.imported = {"digests": {**last, **digests}}
    if change.differences:
        change.verb = "updated"
    return change


def _digest(value: Any) -> str:
    return jsonio.digest(value, 6)


def _digests(value: Any, levels: int) -> Any:
    if isinstance(value, dict) and levels:
        return {key: _digests(item, levels - 1) for key, item in value.items()}
    if isinstance(value, str):
        value = value.replace("\r\n", "\n").strip()  # As saving the admin's form, untouched, leaves it.
    return _ABSENT if value is _ABSENT else _digest(value)


def _merge(path: str, last: Any, current: Any, offered: Any, levels: int, change: ToolChange) -> Any:
    """`last` is the digest of what the source gave before."""
    if levels and isinstance(current, dict) and isinstance(offered, dict):
        last = last if isinstance(last, dict) else {}
        merged = {}
        for key in {**offered, **current}:
            digest, ours, theirs = (side.get(key, _ABSENT) for side in (last, current, offered))
            merged[key] = _merge(f"{path}.{key}", digest, ours, theirs, levels - 1, change)
        return {key: value for key, value in merged.items() if value is not _ABSENT}
    now, new = _digests(current, levels), _digests(offered, levels)
    if now == new:
        return current
    difference = Difference(path, *(None if value is _ABSENT else value for value in (current, offered)))
    if now == last:
        change.differences.append(difference)
        return offered
    change.kept.append(path)
    if new != last:
        change.conflicts.append(difference)
    return current


def apply(plan: Plan, progress: Progress = no_progress) -> None:
    """Save all of a plan or, if one of its tools has changed since it was made, none of it."""
    changes = [
        change
        for change in plan.changes
        if change.verb != "unchanged" or change.before is None or change.tool.imported != change.before.imported
    ]
    try:
        with transaction.atomic():
            for start in range(0, len(changes), _BATCH):
                _save(changes[start : start + _BATCH])
                progress("Saving", min(start + _BATCH, len(changes)), len(changes))
            if changes:
                cache.changed(Tool)
    except IntegrityError:
        raise Conflict("A tool of the same name was added meanwhile. Nothing was saved: import again.") from None


def _save(changes: list[ToolChange]) -> None:
    Tool.objects.bulk_create([change.tool for change in changes if change.before is None])
    stored = Tool.objects.select_for_update().in_bulk([change.before.pk for change in changes if change.before])
    for change in changes:
        if change.before:
            planned = _columns(change.before)
            if change.before.pk not in stored or _columns(stored[change.before.pk]) != planned:
                raise Conflict(f"`{change.before}` was changed meanwhile. Nothing was saved: import again.")
            values = {name: value for name, value in _columns(change.tool).items() if value is not planned[name]}
            Tool.objects.filter(pk=change.before.pk).update(**values)
    audit.record_saves((change.before, change.tool) for change in changes)


def _columns(tool: Tool) -> dict[str, Any]:
    return {column.attname: getattr(tool, column.attname) for column in Tool._meta.concrete_fields}
