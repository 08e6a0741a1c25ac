"""Database work from async code, on a few threads of its own."""

import asyncio
import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ParamSpec, TypeVar

from django.db import DEFAULT_DB_ALIAS, OperationalError, connection, connections, transaction

P = ParamSpec("P")
T = TypeVar("T")

_DEADLOCK = "40P01"
_threads = ThreadPoolExecutor(max_workers=4, thread_name_prefix="reach-db")


async def run(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    return await asyncio.get_running_loop().run_in_executor(_threads, lambda: released(work, *args, **kwargs))


def released(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Do the work, then give a pooled connection back. A SQLite connection stays with its thread."""
    try:
        return work(*args, **kwargs)
    finally:
        if connection.vendor != "sqlite":
            connection.close()


def cursor() -> Any:
    """For raw SQL whose text recurs. PostgreSQL then parses it once for each connection."""
    current: Any = connections[DEFAULT_DB_ALIAS]
    return current.cursor() if current.vendor == "sqlite" else current.preparing_cursor()


def committed(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Do the work in one transaction, and again if PostgreSQL chose it as a deadlock's victim."""
    tries = itertools.count(1)
    while True:
        try:
            with transaction.atomic():
                return work(*args, **kwargs)
        except OperationalError as error:
            if getattr(error.__cause__, "sqlstate", None) != _DEADLOCK or next(tries) == 3:
                raise
