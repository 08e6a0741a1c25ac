"""Rows and model objects for dispatch's hot path, where the ORM would cost more than the database does."""

import functools
import hashlib
from collections.abc import Callable, Collection, Sequence
from datetime import UTC
from typing import Any, TypeVar
from uuid import UUID

from django.db import connection, models
from django.db.models.base import ModelState

from reach_core import db, jsonio
from reach_core.fields import JSONText

M = TypeVar("M", bound=models.Model)

# The tables of dispatch turn over faster than their statistics, so the planner is held to the indexes. A plain index
# scan also marks dead entries, which a bitmap scan would visit again and again until the next vacuum. Held
# so, one plan for each statement serves at any size.
_LOCK = """SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
    set_config('plan_cache_mode', 'force_generic_plan', true), set_config('jit', 'off', true),
    set_config('lock_timeout', '20s', true),
    set_config('idle_in_transaction_session_timeout', '15s', true), pg_advisory_xact_lock(7261636801)"""


def on_sqlite() -> bool:
    return connection.vendor == "sqlite"


def lock_dispatch() -> None:
    """Wait for other transactions that change tasks. SQLite has one writer at a time already."""
    if not on_sqlite():
        fetch(_LOCK)


def key_of(*parts: object) -> int:
    """A primary key that any process can work out without a read."""
    return int.from_bytes(hashlib.blake2b(jsonio.dumps(parts), digest_size=8).digest(), signed=True)


def one_of(column: str, values: Collection[UUID | int | str]) -> tuple[str, list[Any]]:
    """A condition with one parameter, however many ids or hex digests there are."""
    plain = [value.hex if isinstance(value, UUID) else str(value) for value in values]
    if on_sqlite():
        return f"{column} IN (SELECT value FROM json_each(%s))", [jsonio.dumps(plain).decode()]
    return f"{column} = ANY(%s)", ["{" + ",".join(plain) + "}"]


def fetch(statement: str, params: Sequence[Any] = ()) -> list[Any]:
    with db.cursor() as cursor:
        cursor.execute(statement, params)
        return cursor.fetchall()


def select(
    model: type[M], where: str, params: Sequence[Any] = (), *, without: tuple[str, ...] = (), lock: bool = False
) -> list[M]:
    """Model objects, made with no call to `__init__`. Fields left out are deferred."""
    sqlite = on_sqlite()
    start, names, readers = _layout(model, without, sqlite)
    end = "ORDER BY id FOR NO KEY UPDATE" if lock and not sqlite else ""
    found = []
    for row in fetch(f"{start} WHERE {where} {end}", params):
        item = model.__new__(model)
        values = item.__dict__
        values.update(zip(names, row, strict=True))
        for name, read in readers:
            if (stored := values[name]) is not None:
                values[name] = read(stored)
        item._state = state = ModelState()
        state.adding, state.db = False, "default"
        found.append(item)
    return found


@functools.cache
def _layout(
    model: type[models.Model], without: tuple[str, ...], sqlite: bool
) -> tuple[str, list[str], list[tuple[str, Callable[[Any], Any]]]]:
    fields = [field for field in model._meta.concrete_fields if field.name not in without]
    readers: list[tuple[str, Callable[[Any], Any]]] = []
    for field in fields:
        stored = field.target_field if isinstance(field, models.ForeignKey) else field
        if isinstance(stored, JSONText):
            readers.append((field.attname, jsonio.loads))
        elif sqlite and isinstance(stored, models.UUIDField):
            readers.append((field.attname, UUID))
        elif sqlite and isinstance(stored, models.DateTimeField):
            readers.append((field.attname, lambda moment: moment.replace(tzinfo=UTC)))
    columns = ", ".join(f'"{field.column}"' for field in fields)
    return f"SELECT {columns} FROM {model._meta.db_table}", [field.attname for field in fields], readers
