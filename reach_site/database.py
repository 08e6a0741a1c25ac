"""Gets the database ready for use, in whichever process comes first."""

import contextlib
import fcntl
from collections.abc import Iterator

from django.core.management import call_command
from django.db import DatabaseError, OperationalError, connection, transaction
from django.db.migrations.executor import MigrationExecutor

from reach_core.errors import ReachError

_ADVISORY_LOCK = 0x7265616368  # "reach"


class DatabaseUnusable(ReachError):
    code = "database_unusable"


def connect() -> None:
    """Raise DatabaseUnusable, with the cause in one line, unless the database answers."""
    try:
        with connection.wrap_database_errors:
            if connection.vendor == "sqlite":
                with migration_lock():  # The first connection switches to WAL, which does not wait for its turn.
                    connection.ensure_connection()
            else:
                # Not through the pool, which reports only that it timed out.
                connection.Database.connect(**connection.get_connection_params()).close()  # type: ignore[attr-defined]
    except (DatabaseError, OSError) as error:
        where = connection.settings_dict["NAME"] if connection.vendor == "sqlite" else "at DATABASE_URL"
        raise DatabaseUnusable(f"Cannot use the database {where}: {str(error).splitlines()[0]}") from None


def pending_migrations() -> list[str]:
    executor = MigrationExecutor(connection)
    return [str(migration) for migration, _ in executor.migration_plan(executor.loader.graph.leaf_nodes())]


def migrate() -> None:
    connect()
    if pending_migrations():
        call_command("migrate", verbosity=0, interactive=False, skip_checks=True)


def migrate_if_reachable() -> bool:
    try:
        migrate()
    except (DatabaseUnusable, OperationalError):
        return False
    finally:
        connection.close()
    return True


@contextlib.contextmanager
def migration_lock() -> Iterator[None]:
    if connection.vendor == "sqlite":
        with open(f"{connection.settings_dict['NAME']}-migrate", "ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield
        return
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [_ADVISORY_LOCK])
        try:
            yield
        finally:
            cursor.execute("SELECT pg_advisory_unlock(%s)", [_ADVISORY_LOCK])


@contextlib.contextmanager
def snapshot() -> Iterator[None]:
    """Reads inside see the database at one moment, and hold up no writer."""
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("BEGIN DEFERRED")  # `atomic` would take the write lock.
            try:
                yield
            finally:
                cursor.execute("ROLLBACK")
        else:
            with transaction.atomic():
                cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
                yield
