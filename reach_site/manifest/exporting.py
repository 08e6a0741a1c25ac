"""The manifest of what exists. It leaves out secrets, and values that are the default."""

from collections import defaultdict
from typing import Any

from reach_site import database
from reach_site.manifest import values
from reach_site.manifest.directory import Directory, scope
from reach_site.manifest.sections import SECTIONS, Section


def export() -> dict[str, Any]:
    directory = Directory()
    listed: dict[Section, dict[Any, list[Any]]] = defaultdict(lambda: defaultdict(list))
    with database.snapshot():
        for section in SECTIONS:
            directory.rows(section.model)
            for inner in section.lists:
                for row in inner.model.objects.order_by("pk"):
                    listed[inner][getattr(row, f"{inner.parent}_id")].append(row)

    document: dict[str, Any] = {}
    for section in SECTIONS:
        for row in directory.rows(section.model).values():
            entry = _entry(section, row, scope(row), directory)
            for inner in section.lists:
                if rows := listed[inner][row.pk]:
                    entry[inner.key] = [_entry(inner, child, scope(row), directory) for child in rows]
            document.setdefault(section.key, []).append(entry)
    return document


def _entry(section: Section, row: Any, tenant: str | None, directory: Directory) -> dict[str, Any]:
    entry: dict[str, Any] = {}
    for name, field in section.fields.items():
        value = getattr(row, field.attname)
        if name in section.secrets or values.same(value, field.get_default()):
            continue
        holder = entry.setdefault(section.group_of[name], {}) if name in section.group_of else entry
        if field.is_relation:
            holder[name] = directory.name_of(field.related_model, value, tenant)
        else:
            holder[name] = values.written(field, value)
    return entry
