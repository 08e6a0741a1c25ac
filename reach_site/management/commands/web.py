import argparse
import logging
import secrets
import socket
from typing import Any

from django.contrib.auth.models import User
from django.core.management.base import BaseCommand, CommandParser
from django.db import connection, transaction

from reach_site import database
from reach_site.launch import ports
from reach_site.web_server import WebServer

logger = logging.getLogger(__name__)


class Command(BaseCommand):
    help = "Serve the API, MCP and the pages."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        ports.add_arguments(parser)
        parser.add_argument("--supervised-fd", type=int, help=argparse.SUPPRESS)  # `reach up` holds the port.

    def handle(self, *args: Any, host: str, port: int, supervised_fd: int | None, **options: Any) -> None:
        if supervised_fd is not None:
            listener = socket.socket(fileno=supervised_fd)
            database.migrate()
            self._create_first_operator()
            connection.close()
        else:
            listener = ports.listen(host, port)
            if not database.migrate_if_reachable():
                logger.warning("The database does not answer, so requests get 503 for now. `reach doctor` says why.")
        WebServer(host, port).run([listener])

    def _create_first_operator(self) -> None:
        if User.objects.exists():
            return
        password = secrets.token_urlsafe(15)
        with transaction.atomic():
            User.objects.create_superuser("admin", password=password)
            # Shown before the commit, so that a crash cannot leave an account whose password nobody saw.
            print(f"Operator: admin\nPassword: {password}", flush=True)
            print("It is shown only this once. `reach changepassword admin` sets another.", flush=True)
