from typing import Any

from django.core.management.commands import migrate

from reach_site import database


class Command(migrate.Command):
    """Django's command, made safe to run in several processes at once."""

    def handle(self, *args: Any, **options: Any) -> None:
        database.connect()
        with database.migration_lock():
            super().handle(*args, **options)
