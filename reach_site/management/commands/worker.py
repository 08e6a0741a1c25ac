import signal
from typing import Any

from django.core.management.base import BaseCommand

from reach_core import runtime
from reach_core.worker import Worker


class Command(BaseCommand):
    help = "Route tasks, run background calls, deliver results and sweep."
    requires_system_checks: list[str] = []

    def handle(self, *args: Any, **options: Any) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: runtime.stopping.set())
        worker = Worker()
        worker.start()
        runtime.stopping.wait()
        worker.stop()
        worker.join()
        runtime.run(runtime.close())
