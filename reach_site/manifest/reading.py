"""Turns a document into checked entries. It needs no database, so it runs before the write begins."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError

from reach_core.shapes import did_you_mean
from reach_site.manifest import values
from reach_site.manifest.sections import SECTIONS, SWITCHES, Section

_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*")


@dataclass(eq=False)
class Entry:
    section: Section
    where: str
    draft: Any  # An unsaved row with the entry's values, apart from its references.
    names: dict[str, str] = field(default_factory=dict)  # What each reference names.
    kept: set[str] = field(default_factory=set)  # Left out, and so left as they are on an existing row.
    lists: dict[Section, list["Entry"]] = field(default_factory=dict)
    mistakes: list[str] = field(default_factory=list)
    refused: set[str] = field(default_factory=set)

    @property
    def identity(self) -> tuple[str | None, str]:
        name = self.section.identity
        return self.names.get("tenant"), self.names.get(name) or getattr(self.draft, name, "")

    def refuse(self, name: str, message: str) -> None:
        self.refused.add(name)
        path = "" if name == NON_FIELD_ERRORS else f"{self.section.path(name)}: "
        self.mistakes.append(f"{self.where}: {path}{message}")

    def refuse_all(self, error: ValidationError) -> None:
        for name, errors in error.update_error_dict({}).items():
            for message in ValidationError(errors).messages:
                self.refuse(name, message)


def read(document: Any, mistakes: list[str]) -> dict[Section, list[Entry]]:
    """Adds to `mistakes` what is wrong outside any entry. Each entry carries its own."""
    keys = [section.key for section in SECTIONS]
    if not isinstance(document, dict):
        found = "is empty" if document is None else f"holds {values.describe(document)}"
        mistakes.append(f"The file {found}. A manifest is a mapping with any of these keys: {', '.join(keys)}.")
        return {}
    for key in document:
        if key not in keys and not key.startswith("x-"):  # An `x-` key is a place for YAML anchors.
            hint = did_you_mean(key, keys) or f" The sections are {', '.join(keys)}."
            mistakes.append(f"Unknown section {values.describe(key)}.{hint}")
    return {section: _read_list(section, document.get(section.key), section.key, mistakes) for section in SECTIONS}


def _read_list(section: Section, items: Any, where: str, mistakes: list[str]) -> list[Entry]:
    if items is None:
        return []
    if not isinstance(items, list):
        mistakes.append(f"{where}: Expected a list, not {values.describe(items)}. Start each entry with `- `.")
        return []
    entries = []
    seen: dict[tuple[str | None, str], int] = {}
    for index, item in enumerate(items):
        if not isinstance(item, dict):
            example = f"{{{section.identity}: ...}}"
            mistakes.append(f"{where}[{index}]: Expected a mapping such as {example}, not {values.describe(item)}.")
            continue
        name = item.get(section.identity)
        entry = _read_entry(section, item, f"{where}[{index}]" + (f" {values.describe(name)}" if name else ""))
        if entry.identity[1] and seen.setdefault(entry.identity, index) != index:
            entry.refuse(section.identity, f"It is listed twice, here and at {section.key}[{seen[entry.identity]}].")
        entries.append(entry)
    return entries


def _read_entry(section: Section, item: dict[str, Any], where: str) -> Entry:
    entry = Entry(section, where, section.model())
    given = _flattened(entry, item)
    for name, model_field in section.fields.items():
        value = given.get(section.path(name))
        try:
            if name in section.sensitive and (variable := given.get(f"{name}_env")) is not None:
                if value is not None:
                    raise ValidationError(f"Give either this or `{name}_env`.")
                value = _from_environment(values.as_text(variable))
            if value is None:
                if name in section.secrets or name in SWITCHES:
                    entry.kept.add(name)
                elif name == "tenant" and name in given:
                    # A template that left it blank would otherwise share the entry with everyone.
                    raise ValidationError("It is empty. Name a tenant, or leave the key out.")
                elif not (model_field.blank or model_field.has_default() or name in entry.refused):
                    raise ValidationError("This key is required.")
            elif model_field.is_relation:
                entry.names[name] = values.as_text(value)
            elif name in section.secrets:
                setattr(entry.draft, name, _from_environment(values.as_text(value)))
            else:
                setattr(entry.draft, name, values.read(model_field, value))
        except ValidationError as error:
            entry.refuse(name, " ".join(error.messages))
    machine = {f.name for f in section.model._meta.concrete_fields} - section.fields.keys()
    try:
        entry.draft.clean_fields(exclude={*machine, *section.references, *entry.kept, *entry.refused})
    except ValidationError as error:
        entry.refuse_all(error)
    for inner in section.lists:
        entry.lists[inner] = _read_list(inner, item.get(inner.key), f"{where}: {inner.key}", entry.mistakes)
    return entry


def _flattened(entry: Entry, item: dict[str, Any]) -> dict[str, Any]:
    """The entry's values by path. Unknown keys are refused."""
    section, given = entry.section, dict(item)
    _refuse_unknown(entry, item, section.keys, "")
    for group, names in section.groups.items():
        inner = item.get(group)
        if isinstance(inner, dict):
            _refuse_unknown(entry, inner, names, f"{group}.")
            given.update({f"{group}.{key}": value for key, value in inner.items()})
        elif inner is not None:
            entry.refuse(group, f"Expected a mapping with any of {', '.join(names)}, not {values.describe(inner)}.")
    return given


def _refuse_unknown(entry: Entry, item: dict[str, Any], known: Collection[str], prefix: str) -> None:
    section = entry.section
    for key in item:
        if key in known:
            continue
        if key in section.secrets:
            hint = f" Keep secrets out of the file: put it in an environment variable, and name that in `{key}_env`."
        elif key in section.group_of:
            hint = f" It belongs inside `{section.group_of[key]}`."
        else:
            hint = did_you_mean(key, known) or f" The keys are {', '.join(sorted(known))}."
        entry.mistakes.append(f"{entry.where}: Unknown key {values.describe(prefix + key)}.{hint}")
        # One misspelling is one mistake: the intended key is not also reported as missing.
        entry.refused.update(name for name in known if name not in item and hint.endswith(f"`{name}`?"))


def _from_environment(variable: str) -> str:
    if secret := os.environ.get(variable, "").strip():
        return values.as_text(secret)
    if _VARIABLE.fullmatch(variable):
        raise ValidationError(f"The environment variable {variable} is not set, or is empty.")
    # It may be the secret itself, so it is not repeated.
    raise ValidationError("No environment variable has this name. Give a name such as ORDERS_TOKEN, without `$`.")
