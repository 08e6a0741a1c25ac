from collections import Counter
from typing import Any

from django.core.management.base import CommandParser

from reach_core import documents
from reach_site.management.base import DataCommand, read_document
from reach_site.manifest.applying import apply


class Command(DataCommand):
    help = "Create or update what a YAML or JSON manifest names, all or nothing."
    door = "manifest"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", help="the manifest, or - for standard input")
        parser.add_argument("--dry-run", action="store_true", help="check it and show what would change")

    def handle(self, *args: Any, file: str, dry_run: bool, **options: Any) -> None:
        report = apply(documents.load(read_document(file), strict=True), dry_run=dry_run)
        for outcome in report.outcomes:
            if outcome.verb != "unchanged":
                tenant, name = outcome.entry.identity
                what = f"{outcome.row._meta.verbose_name} {f'{tenant}/' if tenant else ''}{name}"
                fields = f": {', '.join(outcome.changed)}" if outcome.before else ""
                self.stdout.write(f"{outcome.verb} {what}{fields}")
        for warning in report.warnings:
            self.stderr.write(f"warning: {warning}", str)
        counts = Counter(outcome.verb for outcome in report.outcomes)
        totals = ", ".join(f"{counts[verb]} {verb}" for verb in ("created", "updated", "unchanged"))
        self.stdout.write(f"{totals}.{' This was a dry run: nothing was saved.' if dry_run else ''}")
