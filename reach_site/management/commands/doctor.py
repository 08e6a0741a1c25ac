import sys
from typing import Any

from django.core.management.base import BaseCommand

from reach_core import runtime
from reach_site import doctor


class Command(BaseCommand):
    help = "Name what is misconfigured. The exit status is 1 if there is a problem."
    requires_system_checks: list[str] = []

    def handle(self, *args: Any, **options: Any) -> None:
        styles = {"ok": self.style.SUCCESS, "warning": self.style.WARNING, "problem": self.style.ERROR}
        healthy = True
        for level, message in doctor.examine():
            self.stdout.write(f"{styles[level](level.ljust(8))} {message}")
            healthy &= level != "problem"
        runtime.run(runtime.close())
        if not healthy:
            sys.exit(1)
