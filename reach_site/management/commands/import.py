import re
import time
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.base import CommandParser

from gateway import imports, openapi
from gateway.arguments.problems import shown
from reach_core import runtime
from reach_core.errors import InvalidRequest, NotFound
from reach_site.management.base import DataCommand, read_document
from reach_site.manifest.directory import Directory
from registry.models import Tenant


class Command(DataCommand):
    help = "Make tools from an OpenAPI description or an MCP server. Run it again to take up the source's changes."

    def add_arguments(self, parser: CommandParser) -> None:
        kinds = parser.add_subparsers(dest="kind", required=True)
        api = kinds.add_parser("openapi", help="one tool for each operation")
        api.add_argument("source", metavar="FILE_OR_URL", help="JSON or YAML, or - for standard input")
        mcp = kinds.add_parser("mcp", help="one tool for each of the server's tools")
        mcp.add_argument("source", metavar="URL")
        for kind in (api, mcp):
            kind.add_argument("--name", required=True, metavar="PREFIX", help="tools are named PREFIX.operation")
            kind.add_argument("--tenant", help="the tools' owner (shared by all tenants)")
            kind.add_argument("--credential", help="the name of the credential that calls carry")
            kind.add_argument("--dry-run", action="store_true", help="show what would change, and save nothing")
        api.add_argument("--base-url", metavar="URL", help="replaces the description's server, with its base path")
        api.add_argument("--tag", action="append", default=[], help="only operations with this tag (repeatable)")
        api.add_argument("--method", action="append", default=[], help="only this method (repeatable)")
        api.add_argument("--operation", action="append", default=[], help="only this name, * allowed (repeatable)")
        api.add_argument("--without", action="append", metavar="PARAMETER", help="leave this one out (repeatable)")

    def run_from_argv(self, argv: list[str]) -> None:
        try:
            super().run_from_argv(argv)
        finally:
            runtime.run(runtime.close())

    def handle(self, *args: Any, kind: str, source: str, name: str, dry_run: bool, **options: Any) -> None:
        try:
            tenant = Directory().find(Tenant, options["tenant"], None) if options["tenant"] is not None else None
        except ValidationError as error:
            raise NotFound(error.messages[0]) from None
        self._shown_at = time.monotonic()
        if kind == "mcp":
            from gateway.mcp_upstream import import_tools

            plan = import_tools(source, name, tenant, options["credential"] or "", dry_run)
        else:
            plan = openapi.preview(
                _read(source),
                name,
                tenant=tenant,
                base_url=options["base_url"],
                credential=options["credential"],
                without=options["without"],
                selection=openapi.Selection(options["tag"], options["method"], options["operation"]),
                progress=self._progress,
            )
            if not dry_run:
                openapi.apply(plan, self._progress)
        self._report(plan, dry_run)
        if not plan.changes:
            raise InvalidRequest("Nothing could be imported.")

    def _progress(self, stage: str, done: int, total: int) -> None:
        if time.monotonic() - self._shown_at > 1:
            self._shown_at = time.monotonic()
            self.stderr.write(f"{stage}: {done:,} of {total:,}", str)

    def _report(self, plan: imports.Plan, dry_run: bool) -> None:
        lines = []
        for change in plan.changes:
            if change.verb != "unchanged" or change.kept:
                lines.append(f"{change.verb} {change.tool.name} ({change.key})")
            lines += [f"    {d.path}: {_contrast(d)}" for d in change.differences]
            theirs = {d.path: f" (the source now has {shown(d.after)})" for d in change.conflicts}
            lines += [f"    {path}: kept your edit{theirs.get(path, '')}" for path in change.kept]
        lines += [f"skipped {skipped.key}: {skipped.reason}" for skipped in plan.skipped]
        lines += [*plan.notes, f"{plan.summary}.{' This was a dry run: nothing was saved.' if dry_run else ''}"]
        for line in lines:  # The text is the source's, and must not steer the terminal.
            self.stdout.write(re.sub("[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", line))


def _contrast(difference: imports.Difference) -> str:
    before, after = difference.before, difference.after
    if before is None or after is None:
        return "removed" if after is None else f"added {shown(after)}"
    if isinstance(before, dict) and isinstance(after, dict):
        keys = [key for key in {**before, **after} if before.get(key) != after.get(key)]
        before, after = ({key: side[key] for key in keys if key in side} for side in (before, after))
    elif isinstance(before, str) and isinstance(after, str) and max(len(before), len(after)) > 90:
        start = next((i for i, pair in enumerate(zip(before, after, strict=False)) if pair[0] != pair[1]), None)
        start = max(0, (min(len(before), len(after)) if start is None else start) - 20)
        before, after = (f"...{text[start:]}" if start else text for text in (before, after))
    return f"{shown(before)} -> {shown(after)}"


def _read(source: str) -> openapi.Description:
    if re.match(r"https?://", source, re.IGNORECASE):
        return openapi.fetch(source)
    return openapi.load(read_document(source))
