import itertools
import logging
import signal
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand

from reach_core import runtime
from reach_core.worker import Worker
from reach_site import database

logger = logging.getLogger(__name__)


class Command(BaseCommand):
    help = "Route tasks, run background calls, deliver results and sweep."
    requires_system_checks: list[str] = []

    def handle(self, *args: Any, **options: Any) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: runtime.stopping.set())
        tries = itertools.count(1)
        while not database.migrate_if_reachable():
            if next(tries) % 10 == 0:
                logger.warning("Waiting for the database. `reach doctor` says why it does not answer.")
            if runtime.stopping.wait(1):
                return
        worker = Worker()
        runtime.tune_interpreter()
        worker.start()
        runtime.stopping.wait()
        worker.stop()
        worker.join()
        runtime.run(runtime.close(settings.REACH_DRAIN_S))
