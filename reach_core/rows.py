"""Write many rows at once, several times faster than `bulk_create` and `bulk_update`.

PostgreSQL gets the rows as one JSON parameter, so the statement's text never changes. Neither function
sends signals, calls `pre_save` or reads back generated keys.
"""

import contextlib
import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, connections, models
from django.db.models.base import ModelState

from reach_core import db, jsonio
from reach_core.fields import JSONText

M = TypeVar("M", bound=models.Model)

_AS_THEY_ARE = (models.CharField, models.IntegerField, models.BooleanField, models.FloatField)
_SQLITE_ROWS = 16  # In one statement.
_gathered: ContextVar[list[tuple[str, str]] | None] = ContextVar("gathered", default=None)


def build(model: type[M], **values: Any) -> M:
    """A new model object, in a tenth of the time that `__init__` takes. Callable defaults must be given."""
    item = model.__new__(model)
    item.__dict__ = {**_defaults(model), **values, "_state": ModelState()}
    return item


@functools.cache
def _defaults(model: type[models.Model]) -> dict[str, Any]:
    fixed = [field for field in model._meta.concrete_fields if not (field.has_default() and callable(field.default))]
    return {field.attname: field.get_default() for field in fixed}


def insert(objects: Sequence[models.Model], *, ignore_conflicts: bool = False) -> None:
    if not objects:
        return
    meta = objects[0]._meta
    fields = [field for field in meta.concrete_fields if field is not meta.auto_field]
    columns = ", ".join(f'"{field.column}"' for field in fields)
    start = f'INSERT INTO "{meta.db_table}" ({columns})'
    end = "ON CONFLICT DO NOTHING" if ignore_conflicts else ""
    stored = _stored(objects, fields)
    connection = connections[DEFAULT_DB_ALIAS]
    if connection.vendor != "sqlite":
        source = f'json_populate_recordset(NULL::"{meta.db_table}", %s)'
        _send_records(f"{start} SELECT {columns} FROM {source} {end}", fields, stored)
        return
    # `executemany` gives up the interpreter for each row, and in a busy process waits long to get it back.
    size = min(_SQLITE_ROWS, connection.ops.bulk_batch_size(fields, stored))
    one = f"({', '.join(['%s'] * len(fields))})"
    whole = len(stored) - len(stored) % size
    groups = [list(itertools.chain(*stored[first : first + size])) for first in range(0, whole, size)]
    with db.cursor() as cursor:
        if groups:
            cursor.executemany(f"{start} VALUES {', '.join([one] * size)} {end}", groups)
        if rest := stored[whole:]:
            cursor.executemany(f"{start} VALUES {one} {end}", rest)


def update(objects: Sequence[models.Model], names: Sequence[str]) -> None:
    """Save the named fields. The caller holds the rows' locks, and no row appears twice."""
    if not objects:
        return
    meta = objects[0]._meta
    by_name = {name: field for field in meta.concrete_fields for name in (field.name, field.attname)}
    fields = [by_name[name] for name in names]
    table, key = f'"{meta.db_table}"', f'"{meta.pk.column}"'
    stored = _stored(objects, [*fields, meta.pk])
    if connections[DEFAULT_DB_ALIAS].vendor == "sqlite":
        by_position = ", ".join(f'"{field.column}" = %s' for field in fields)
        with db.cursor() as cursor:
            cursor.executemany(f"UPDATE {table} SET {by_position} WHERE {key} = %s", stored)
        return
    from_records = ", ".join(f'"{field.column}" = new."{field.column}"' for field in fields)
    _send_records(
        # The array makes the planner use the index however many rows it expects.
        f"WITH new AS MATERIALIZED (SELECT * FROM json_populate_recordset(NULL::{table}, %s)) "
        f"UPDATE {table} SET {from_records} FROM new "
        f"WHERE {table}.{key} = new.{key} AND {table}.{key} = ANY(ARRAY(SELECT {key} FROM new))",
        [*fields, meta.pk],
        stored,
    )


@contextlib.contextmanager
def together() -> Iterator[None]:
    """Send PostgreSQL the writes made inside as one statement, at the end.

    No row may be written twice, and nothing inside may read what is written.
    """
    writes: list[tuple[str, str]] = []
    token = _gathered.set(writes)
    try:
        yield
    finally:
        _gathered.reset(token)
    if writes:
        parts = ", ".join(f"write{at} AS ({statement})" for at, (statement, _) in enumerate(writes))
        with db.cursor() as cursor:
            cursor.execute(f"WITH {parts} SELECT", [records for _, records in writes])


def locked(defaults: Sequence[M]) -> dict[Any, M]:
    """The stored rows with these objects' keys, locked in key order. Missing ones are first created as given."""
    if not defaults:
        return {}
    ordered = sorted(defaults, key=lambda item: item.pk)
    insert(ordered, ignore_conflicts=True)
    found = type(ordered[0])._default_manager.select_for_update().filter(pk__in=[item.pk for item in ordered])
    return {row.pk: row for row in found.order_by("pk")}


def _stored(objects: Sequence[models.Model], fields: Sequence[models.Field]) -> list[tuple[Any, ...]]:
    connection = connections[DEFAULT_DB_ALIAS]
    columns = []
    for field in fields:
        values = list(map(operator.attrgetter(field.attname), objects))
        if prepare := _preparation(field, connection):
            values = [None if value is None else prepare(value) for value in values]
        columns.append(values)
    return list(zip(*columns, strict=True))


def _send_records(statement: str, fields: Sequence[models.Field], stored: list[tuple[Any, ...]]) -> None:
    names = [field.column for field in fields]
    records = jsonio.dumps([dict(zip(names, row, strict=True)) for row in stored]).decode()
    if (gathered := _gathered.get()) is not None:
        gathered.append((statement, records))
    else:
        with db.cursor() as cursor:
            cursor.execute(statement, [records])


def _preparation(field: models.Field, connection: Any) -> Callable[[Any], Any] | None:
    """What turns a value into its stored form, or None if it needs nothing."""
    stored = field.target_field if isinstance(field, models.ForeignKey) else field
    if isinstance(stored, _AS_THEY_ARE):
        return None
    if isinstance(stored, JSONText):
        return stored.get_prep_value
    if connection.vendor != "sqlite" and isinstance(stored, models.UUIDField | models.DateTimeField):
        return None
    prepare = functools.partial(stored.get_db_prep_save, connection=connection)
    if isinstance(stored, models.UUIDField):
        return lambda value: value.hex if type(value) is UUID else prepare(value)
    # The rows of a batch mostly share their timestamps.
    return functools.cache(prepare) if isinstance(stored, models.DateTimeField) else prepare
