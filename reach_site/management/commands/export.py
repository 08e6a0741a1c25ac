from typing import Any

from django.core.management.base import CommandParser

from reach_core import documents, jsonio
from reach_site.management.base import DataCommand
from reach_site.manifest.exporting import export


class Command(DataCommand):
    help = "Print the manifest of what exists, without secrets."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--json", action="store_true", help="print JSON in place of YAML")

    def handle(self, *args: Any, json: bool, **options: Any) -> None:
        document = export()
        self.stdout.write(jsonio.dumps(document).decode() if json else documents.dump(document))
