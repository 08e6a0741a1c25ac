from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from reach_core.errors import InvalidRequest
from reach_site import backups, data_folder, database
from reach_site.settings.environment import env


class Command(BaseCommand):
    help = "Copy all data, as it is at one moment, to a file. The server may keep running."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, help="for example reach.jsonl.gz")

    def handle(self, *args: Any, file: Path, **options: Any) -> None:
        database.connect()
        try:
            rows = backups.write(file)
        except OSError as error:
            raise InvalidRequest(f"Cannot write {file}: {error.strerror}.") from None
        key = "REACH_SECRET_KEY" if env.str("REACH_SECRET_KEY", "") else data_folder.location() / "secret_key"
        self.stdout.write(f"Wrote {rows:,} rows to {file}. Restoring them needs {key}: keep a copy of it elsewhere.")
