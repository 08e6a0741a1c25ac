import argparse
import logging
import secrets
import socket
from typing import Any

from django.contrib.auth.models import User
from django.core.management.base import BaseCommand, CommandParser
from django.db import connection, transaction

from reach_core import runtime
from reach_site import data_folder, database
from reach_site.launch import ports
from reach_site.settings.environment import env
from reach_site.web_server import WebServer

logger = logging.getLogger(__name__)


class Command(BaseCommand):
    help = "Serve the API, MCP and the pages."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        ports.add_arguments(parser)
        # For `reach up`, which holds the port, and which at first would rather stop than wait for a database.
        parser.add_argument("--fd", type=int, help=argparse.SUPPRESS)
        parser.add_argument("--first-start", action="store_true", help=argparse.SUPPRESS)

    def handle(self, *args: Any, host: str, port: int, fd: int | None, first_start: bool, **options: Any) -> None:
        listener = ports.listen(host, port) if fd is None else socket.socket(fileno=fd)
        if first_start:
            database.migrate()
            self._create_first_operator()
            connection.close()
        elif not database.migrate_if_reachable():
            logger.warning("The database does not answer, so requests get 503 for now. `reach doctor` says why.")
        if fd is None:
            if not env.str("REDIS_URL", "") and not data_folder.redis_socket().exists():
                logger.warning("There is no Redis, so requests get 503. Set REDIS_URL, or use `reach up`.")
            logger.info("Serving on %s port %s.", *listener.getsockname()[:2])
        server = WebServer(host, port)
        server.config.load()
        runtime.tune_interpreter()
        server.run([listener])

    def _create_first_operator(self) -> None:
        if User.objects.exists():
            return
        password = secrets.token_urlsafe(15)
        with transaction.atomic():
            User.objects.create_superuser("admin", password=password)
            # Shown before the commit, so that a crash cannot leave an account whose password nobody saw.
            print(f"Operator: admin\nPassword: {password}", flush=True)
            print("It is shown only this once. `reach changepassword admin` sets another.", flush=True)
