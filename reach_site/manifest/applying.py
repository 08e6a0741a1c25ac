"""Creates or updates what a manifest names, in one transaction."""

import copy
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction

from reach_core.errors import Conflict, InvalidRequest
from reach_site.manifest import advice, reading, values
from reach_site.manifest.directory import Directory, scope
from reach_site.manifest.reading import Entry
from reach_site.manifest.sections import Section
from registry import audit, cache

_MISTAKES_SHOWN = 200


@dataclass(eq=False)
class Outcome:
    entry: Entry
    row: Any
    before: Any  # None for a new row.
    changed: list[str] = field(default_factory=list)

    @property
    def verb(self) -> str:
        return "created" if self.before is None else "updated" if self.changed else "unchanged"


@dataclass
class Report:
    outcomes: list[Outcome]
    warnings: list[str]


def apply(document: Any, *, dry_run: bool = False) -> Report:
    """Raises InvalidRequest with every mistake in `details`, and then nothing has changed."""
    mistakes: list[str] = []
    sections = reading.read(document, mistakes)
    try:
        with transaction.atomic():
            directory = Directory()
            outcomes = [done for section in sections for done in _write_section(section, sections[section], directory)]
            _write_lists(outcomes, directory)
            mistakes += [mistake for entries in sections.values() for mistake in _mistakes_in(entries)]
            if mistakes:
                count = f"{len(mistakes)} mistakes" if len(mistakes) > 1 else "1 mistake"
                lines = [f"The manifest has {count}, so nothing was changed.", *mistakes[:_MISTAKES_SHOWN]]
                raise InvalidRequest("\n  ".join(lines), details=mistakes)
            transaction.set_rollback(dry_run)
    except IntegrityError:
        raise Conflict("Someone changed the same things meanwhile, so nothing was changed. Apply it again.") from None
    return Report(outcomes, list(advice.warnings([done.entry for done in outcomes], directory)))


def _mistakes_in(entries: list[Entry]) -> Iterator[str]:
    for entry in entries:
        yield from entry.mistakes
        for inner in entry.lists.values():
            yield from _mistakes_in(inner)


def _write_section(section: Section, entries: list[Entry], directory: Directory) -> list[Outcome]:
    outcomes = []
    for entry in entries:
        rows = directory.rows(section.model)
        references = _resolved(entry, entry.names.get("tenant"), directory)
        before = rows.get(entry.identity)
        if references is None or not (outcome := _merged(entry, before, references)):
            rows.setdefault(entry.identity, None)
            continue
        if outcome.verb != "unchanged" and not section.bulk:
            outcome.row.save()
        rows[entry.identity] = outcome.row
        outcomes.append(outcome)
    if section.bulk:
        _save_in_bulk(section, [outcome for outcome in outcomes if outcome.verb != "unchanged"])
    return outcomes


def _resolved(entry: Entry, tenant: str | None, directory: Directory) -> dict[str, Any] | None:
    """The rows that the entry refers to, or None if one is missing."""
    found: dict[str, Any] = {}
    for name, wanted in entry.names.items():
        try:
            found[name] = directory.find(entry.section.fields[name].related_model, wanted, tenant)
        except ValidationError as error:
            found[name] = None
            entry.refuse(name, error.messages[0])
    return None if None in found.values() else {**dict.fromkeys(entry.section.references), **found}


def _merged(entry: Entry, before: Any, references: dict[str, Any]) -> Outcome | None:
    """The row as the entry wants it, checked but not saved."""
    if entry.mistakes:
        return None
    section, draft = entry.section, entry.draft
    for name, referred in references.items():
        setattr(draft, name, referred)
    row = draft if before is None else copy.copy(before)
    edited = before is None
    for name, model_field in section.fields.items():
        if name not in entry.kept and _differs(model_field, row, draft):
            setattr(row, name, getattr(draft, name))
            edited = True
        if name in section.secrets and not (model_field.blank or getattr(row, name)):
            entry.refuse(name, "This key is required.")
            return None
    outcome = Outcome(entry, row, before)
    if not edited:  # It was checked when it was saved, perhaps under other settings, as the demo's endpoint is.
        return outcome
    try:
        row.clean()  # It may rewrite values into their stored form, so rows are compared only afterwards.
        if before is not None:
            outcome.changed = [section.path(f.name) for f in row._meta.concrete_fields if _differs(f, before, row)]
        if outcome.verb != "unchanged" and not section.bulk:
            row.validate_unique()
            row.validate_constraints()
    except ValidationError as error:
        entry.refuse_all(error)
        return None
    return outcome


def _differs(model_field: Any, one: Any, other: Any) -> bool:
    return not values.same(getattr(one, model_field.attname), getattr(other, model_field.attname))


def _save_in_bulk(section: Section, outcomes: list[Outcome]) -> None:
    if not outcomes:
        return
    rows = section.model.objects
    rows.bulk_create([done.row for done in outcomes if done.before is None], batch_size=200)
    rows.bulk_create(
        [done.row for done in outcomes if done.before is not None],
        batch_size=200,
        update_conflicts=True,
        unique_fields=["pk"],
        update_fields=list(section.fields),
    )
    audit.record_saves((done.before, done.row) for done in outcomes)
    cache.changed(section.model)


def _write_lists(outcomes: list[Outcome], directory: Directory) -> None:
    stored: dict[Section, dict[Any, dict[Any, Any]]] = {}
    for outcome in outcomes:
        for inner, entries in outcome.entry.lists.items():
            if inner not in stored:
                stored[inner] = defaultdict(dict)
                for row in inner.model.objects.all():
                    stored[inner][getattr(row, f"{inner.parent}_id")][getattr(row, f"{inner.identity}_id")] = row
            if _write_list(inner, entries, outcome.row, stored[inner][outcome.row.pk], directory):
                outcome.changed.append(inner.key)


def _write_list(inner: Section, entries: list[Entry], parent: Any, old: dict[Any, Any], directory: Directory) -> bool:
    """Make the parent's rows exactly those listed, and say whether that changed anything."""
    changed = False
    for entry in entries:
        references = _resolved(entry, scope(parent), directory)
        if references is None or entry.mistakes:
            continue
        before = old.pop(references[inner.identity].pk, None)
        outcome = _merged(entry, before, {**references, inner.parent: parent})
        if outcome and outcome.verb != "unchanged":
            outcome.row.save()
            changed = True
    for row in old.values():
        row.delete()
    return changed or bool(old)
