import getpass
import os
import sys
from typing import Any

from django.core.management.base import BaseCommand

from reach_core import documents
from reach_core.errors import InvalidRequest
from reach_site import database
from registry import audit


class MigratedCommand(BaseCommand):
    """Works before the first `reach up`."""

    def execute(self, *args: Any, **options: Any) -> Any:
        database.migrate()
        return super().execute(*args, **options)


class DataCommand(MigratedCommand):
    """Works without Redis, and signs its changes in the audit log."""

    requires_system_checks: list[str] = []
    suppressed_base_arguments = {
        "--version",
        "--settings",
        "--pythonpath",
        "--no-color",
        "--force-color",
        "--verbosity",
    }
    door = "command"

    def execute(self, *args: Any, **options: Any) -> Any:
        with audit.acting(_user, self.door):
            return super().execute(*args, **options)


def read_document(file: str) -> bytes:
    """A file or, for `-`, standard input. It stops one byte past the limit, which `documents.load` then names."""
    try:
        with sys.stdin.buffer if file == "-" else open(file, "rb") as source:
            return source.read(documents.MAX_BYTES + 1)
    except OSError as error:
        raise InvalidRequest(f"Cannot read {file}: {error.strerror}.") from None


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user often has no name.
        return f"uid {os.getuid()}"
