"""Tasks and calls for tables. Their inputs and replies can be megabytes, so only the start of one is read."""

from typing import Any

from django.db.models import CharField, Q, QuerySet
from django.db.models.functions import Substr

from dispatch.models import Task
from gateway.models import Call

_TASK_FIELDS = "tenant state skills agent_name attempt session_id user_id created_at started_at finished_at".split()
_CALL_FIELDS = (
    "tenant tool_name agent_name task attempt status summary tokens tokens_before duration_ms session_id replay_of "
    "created_at"
).split()


def start_of(field: str) -> Substr:
    """The start of a JSON column's text, for the `gist` filter."""
    return Substr(field, 1, 300, output_field=CharField())


def tasks() -> QuerySet[Any]:
    return Task.objects.only(*_TASK_FIELDS).annotate(input_start=start_of("input"), error_start=start_of("error"))


def calls() -> QuerySet[Any]:
    return Call.objects.only(*_CALL_FIELDS)


def equal(field: str, value: str) -> Q:
    """An index that leaves out empty values is used only by a query that says so too."""
    return Q(**{field: value, f"{field}__gt": ""})


def lookup(field: str, value: Any) -> Q:
    """A list's filter, in the form that its index serves."""
    return equal(field, value) if field in ("session_id", "user_id") else Q(**{field: value})


def having(rows: QuerySet[Any], field: str, value: str) -> QuerySet[Any]:
    return rows.filter(equal(field, value))
