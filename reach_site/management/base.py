import getpass
import os
from typing import Any

from django.core.management.base import BaseCommand

from reach_site import database
from registry import audit


class DataCommand(BaseCommand):
    """Works before the first `reach up` and without Redis, and signs its changes in the audit log."""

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
        database.migrate()
        with audit.acting(_user, self.door):
            return super().execute(*args, **options)


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user often has no name.
        return f"uid {os.getuid()}"
