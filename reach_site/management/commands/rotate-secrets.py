from typing import Any

from django.core.management import CommandError

from gateway.credentials.rotation import rotate
from notify import rotation
from reach_site.management.base import MigratedCommand


class Command(MigratedCommand):
    help = "Encrypt every stored secret with REACH_SECRET_KEY. Earlier keys are read from REACH_OLD_SECRET_KEYS."

    def handle(self, *args: Any, **options: Any) -> None:
        done = rotate()
        rotation.rotate(done)
        self.stdout.write(f"Secrets encrypted with the current key: {done.rotated}.")
        if done.unreadable:
            raise CommandError(
                "No known key opens these. Add their key to REACH_OLD_SECRET_KEYS, or enter them again:\n  "
                + "\n  ".join(done.unreadable)
            )
