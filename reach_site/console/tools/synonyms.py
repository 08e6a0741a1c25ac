"""Enum values that models keep sending, and their adoption as synonyms."""

import difflib

from django.core.exceptions import ValidationError
from django.db import transaction

from gateway.models import RefusedValue
from reach_core.errors import Conflict
from reach_core.jsonio import as_text
from registry import schema_parts
from registry.models import Tool


def refused(tool: Tool) -> list[tuple[RefusedValue, list[str]]]:
    """The commonest, each with the values that it could stand for, the closest in spelling first."""
    found = []
    for row in RefusedValue.objects.filter(tool=tool).order_by("-count")[:20]:
        parts = schema_parts.facets_at(tool.request_schema or {}, row.argument.split("."))
        options = list(dict.fromkeys(map(as_text, schema_parts.options_in(parts))))[:200]
        if options and row.value not in options:
            found.append((row, list(dict.fromkeys([*difflib.get_close_matches(row.value, options), *options]))))
    return found


@transaction.atomic
def adopt(tool: Tool, row: RefusedValue, meaning: str) -> None:
    tool = Tool.objects.select_for_update().get(pk=tool.pk)
    tool.synonyms.setdefault(row.argument, {}).setdefault(meaning, []).append(row.value)
    try:
        tool.clean_fields()
    except ValidationError as error:
        raise Conflict(" ".join(error.messages)) from None
    tool.save(update_fields=["synonyms"])
    row.delete()
