"""A supervised process, which cannot outlive its supervisor."""

import contextlib
import subprocess
import time
from typing import Any

# Leads the child's process group. Its input ends when the supervisor closes it or dies, even by SIGKILL,
# and it then kills the group. Unlike prctl, this works on macOS too.
_GUARD = ["/bin/sh", "-c", "read _; kill -s KILL 0"]
_STEADY_AFTER_S = 10


class Child:
    def __init__(self, name: str, command: list[str], **options: Any) -> None:
        self.name = name
        self.command = command
        self._options = options
        self._process: subprocess.Popen[bytes] | None = None
        self._guard: subprocess.Popen[bytes] | None = None
        self._started_at = 0.0
        self._pause = 0.0
        self._restart_at: float | None = None

    def start(self) -> None:
        # A group of its own also keeps Ctrl-C from the child, so the supervisor chooses the order of stopping.
        self._guard = subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0)
        self._process = subprocess.Popen(
            self.command, stdin=subprocess.DEVNULL, process_group=self._guard.pid, **self._options
        )
        self._started_at, self._restart_at = time.monotonic(), None

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def reap(self) -> int | None:
        """The exit status, once, if the process has ended."""
        if self._process is None or (status := self._process.poll()) is None:
            return None
        self.kill()
        return status

    def restart_later(self) -> None:
        """At once after a steady run, and ever more slowly while it keeps dying."""
        now = time.monotonic()
        if now - self._started_at > _STEADY_AFTER_S:
            self._pause = 0.0
        self._restart_at = now + self._pause
        self._pause = min(self._pause * 2 or 0.25, 5)

    def restart_if_due(self) -> None:
        if self._restart_at is not None and time.monotonic() >= self._restart_at:
            self.start()

    def ask_to_stop(self) -> None:
        if self._process is not None:
            self._process.terminate()

    def kill(self) -> None:
        """End the process and whatever it started."""
        if self._guard is not None:
            with contextlib.suppress(BrokenPipeError):
                self._guard.communicate()
        if self._process is not None:
            self._process.kill()
            self._process.wait()
        self._process = self._guard = None
