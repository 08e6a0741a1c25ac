from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from reach_core.errors import InvalidRequest
from reach_site import backups, data_folder
from reach_site.management.base import DataCommand


class Command(DataCommand):
    help = "Load a backup into SQLite or PostgreSQL, all or nothing. Stop the server first."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, help="what `reach backup` wrote")
        parser.add_argument("--replace", action="store_true", help="erase what the database holds")

    def handle(self, *args: Any, file: Path, replace: bool, **options: Any) -> None:
        if (data_folder.location() / "reach.lock").exists():
            data_folder.lock().close()  # Refuses while `reach up` runs.
        try:
            rows = backups.restore(file, replace=replace)
        except OSError as error:
            raise InvalidRequest(f"Cannot read {file}: {error.strerror}.") from None
        self.stdout.write(f"Restored {rows:,} rows.")
