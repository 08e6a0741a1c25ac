"""Django's SQLite backend, with writers that queue for their turn.

Left alone, a writer that finds the database busy sleeps for up to 100 ms between tries and can starve.
Locks wake the next writer at once: a thread lock within the process, a file lock between processes.
"""

import fcntl
import threading
from typing import IO, Any

from django.db import OperationalError
from django.db.backends.sqlite3 import base

_turn = threading.Lock()


class DatabaseWrapper(base.DatabaseWrapper):
    _lock_file: IO[bytes] | None = None
    _writing = False

    def _start_transaction_under_autocommit(self) -> None:
        if not _turn.acquire(timeout=self.settings_dict["OPTIONS"]["timeout"]):
            raise OperationalError("database is locked")
        self._writing = True
        try:
            if self._lock_file is None:
                self._lock_file = open(f"{self.settings_dict['NAME']}-writer", "ab")  # noqa: SIM115
            fcntl.flock(self._lock_file, fcntl.LOCK_EX)
            self.cursor().execute("BEGIN IMMEDIATE")
        except BaseException:
            self._end_turn()
            raise

    def _end_turn(self) -> None:
        if self._writing:
            self._writing = False
            if self._lock_file is not None:
                fcntl.flock(self._lock_file, fcntl.LOCK_UN)
            _turn.release()

    def _set_autocommit(self, autocommit: bool) -> Any:
        # Django turns autocommit back on after a commit or rollback, before it runs the commit hooks.
        if autocommit:
            self._end_turn()
        return super()._set_autocommit(autocommit)  # type: ignore[misc]

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._end_turn()
            if self._lock_file is not None:
                self._lock_file.close()
                self._lock_file = None
