from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from reach_site.web_server import WebServer


class Command(BaseCommand):
    help = "Serve the API, MCP and the pages."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--port", type=int, default=8000)

    def handle(self, *args: Any, host: str, port: int, **options: Any) -> None:
        WebServer(host, port).run()
