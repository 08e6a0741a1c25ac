"""A copy of every table in a form that SQLite and PostgreSQL both take back.

The file is gzipped JSON lines: a header, then for each table an object with its columns and an array per row.
Django's `dumpdata` would round times to milliseconds, and `loaddata` saves row by row and sends signals.
"""

import gzip
import os
import tempfile
import zlib
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

from django.apps import apps
from django.core.management.color import no_style
from django.db import connection, models, transaction
from django.db.migrations.recorder import MigrationRecorder
from django.db.models.functions import Cast

from reach_core import crypto, jsonio
from reach_core.errors import Conflict, InvalidRequest
from reach_site import database
from registry.models import Agent, Credential, Tenant, Tool

_FORMAT = "agent-reach backup"
_BATCH_ROWS = 200
_OTHER_VERSION = "The backup was made by another version. Restore it with that version, and then upgrade."


def write(file: Path) -> int:
    """Safe while the server runs. Returns the number of rows."""
    if database.pending_migrations():
        raise Conflict(
            "The database is empty or belongs to an older version. Check REACH_DATA_DIR and DATABASE_URL, or back "
            "it up with that version."
        )
    count = 0
    with tempfile.TemporaryDirectory(dir=file.parent) as folder:
        draft = Path(folder) / file.name
        draft.touch(mode=0o600)
        with draft.open("wb") as raw:
            with gzip.open(raw, "wb", compresslevel=3) as packed, database.snapshot():
                for line in _lines():
                    packed.write(jsonio.dumps(line) + b"\n")
                    count += isinstance(line, list)
            raw.flush()
            os.fsync(raw.fileno())
        draft.replace(file)  # An earlier backup is lost only to a whole one.
    return count


def restore(file: Path, *, replace: bool) -> int:
    """All or nothing. Returns the number of rows."""
    try:
        with gzip.open(file) as packed, transaction.atomic():
            lines = map(jsonio.loads, packed)
            _check_header(next(lines, None))
            if not replace and any(model.objects.exists() for model in (Tenant, Tool, Agent, Credential)):
                raise Conflict("The database holds data. Restore into an empty one, or pass --replace to erase it.")
            return _load(lines)
    except (gzip.BadGzipFile, EOFError, zlib.error, ValueError):
        raise InvalidRequest(f"{file} is damaged or was not written by `reach backup`. Nothing was changed.") from None


def _tables() -> dict[str, Any]:
    every = apps.get_models(include_auto_created=True)
    return {model._meta.db_table: model for model in every if model._meta.managed and not model._meta.proxy}


def _fields(model: Any) -> list[Any]:
    return sorted((f for f in model._meta.local_concrete_fields if not f.generated), key=lambda f: f.column)


def _is_text(field: Any) -> bool:
    """Such a column is copied as it is stored, so secrets stay encrypted and JSON stays as it was written."""
    return field.get_internal_type() == "TextField"


def _migrations() -> list[str]:
    return sorted(f"{app}.{name}" for app, name in MigrationRecorder(connection).applied_migrations())


def _lines() -> Iterator[Any]:
    yield {"format": _FORMAT, "migrations": _migrations(), "key_check": crypto.encrypt(_FORMAT)}
    for table, model in _tables().items():
        fields = _fields(model)
        yield {"table": table, "columns": [field.column for field in fields]}
        columns = [Cast(f.attname, models.TextField()) if _is_text(f) else f.attname for f in fields]
        for row in model._base_manager.order_by().values_list(*columns).iterator(_BATCH_ROWS):
            yield [str(value) if isinstance(value, Decimal) else value for value in row]


def _check_header(header: Any) -> None:
    if not isinstance(header, dict) or header.get("format") != _FORMAT:
        raise ValueError
    if header["migrations"] != _migrations():
        raise Conflict(_OTHER_VERSION)
    try:
        crypto.decrypt(header["key_check"])
    except crypto.UnreadableSecret:
        raise Conflict(
            "The backup's secrets need the secret key that it was made with. Set REACH_SECRET_KEY to it, or copy "
            "the old data folder's `secret_key` file over this one's."
        ) from None


def _load(lines: Iterator[Any]) -> int:
    tables, count = _tables(), 0
    with connection.cursor() as cursor:
        for statement in connection.ops.sql_flush(no_style(), list(tables)):
            cursor.execute(statement)
        # Foreign keys are checked at the commit, so the order of the tables does not matter.
        for statement, rows in _batches(lines, tables):
            cursor.executemany(statement, rows)
            count += len(rows)
        for statement in connection.ops.sequence_reset_sql(no_style(), list(tables.values())):
            cursor.execute(statement)
    return count


def _batches(lines: Iterator[Any], tables: dict[str, Any]) -> Iterator[tuple[str, list[Any]]]:
    statement = ""
    fields: list[Any] = []
    rows: list[Any] = []
    for line in lines:
        if rows and (isinstance(line, dict) or len(rows) == _BATCH_ROWS):
            yield statement, rows
            rows = []
        if isinstance(line, list):
            rows.append([_stored(field, value) for field, value in zip(fields, line, strict=True)])
            continue
        fields = _fields(tables[line["table"]]) if line["table"] in tables else []
        if line["columns"] != [field.column for field in fields]:
            raise Conflict(_OTHER_VERSION)
        table, *columns = map(connection.ops.quote_name, [line["table"], *line["columns"]])
        statement = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join(['%s'] * len(columns))})"
    if rows:
        yield statement, rows


def _stored(field: Any, value: Any) -> Any:
    return value if value is None or _is_text(field) else field.get_db_prep_save(field.to_python(value), connection)
