"""A PostgreSQL cluster of the test's own, which it may stop and crash."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support.processes import free_port
from tests.support.waiting import eventually


def _programs():
    """Debian keeps the server's programs off the path."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    assert found, "PostgreSQL's initdb is not on the path."
    return Path(found).resolve().parent


class Cluster:
    def __init__(self):
        self._port = free_port()
        self.url = f"postgres://reach@127.0.0.1:{self._port}/postgres"
        self._folder = tempfile.mkdtemp(prefix="reach-cluster-")
        self._server = None
        self._how = {"cwd": "/", "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(self._folder, "nobody")
            self._how["user"] = "nobody"
        options = ["-U", "reach", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run([_programs() / "initdb", "-D", self._folder, *options], check=True, **self._how)

    def start(self):
        # Without fsync, which guards against a crash of the machine and not of the server.
        command = [
            _programs() / "postgres",
            "-D",
            self._folder,
            "-h",
            "127.0.0.1",
            "-p",
            str(self._port),
            "-k",
            "",
            "-F",
        ]
        self._server = subprocess.Popen(command, stderr=subprocess.DEVNULL, **self._how)
        eventually(self._answers, 90)

    def _answers(self):
        assert self._server.poll() is None, "PostgreSQL did not start."
        with contextlib.suppress(psycopg.OperationalError), psycopg.connect(self.url):
            return True

    def stop(self, *, crash=False):
        """After a crash, the next start recovers from the write-ahead log."""
        self._server.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
        self._server.wait(90)

    @contextlib.contextmanager
    def frozen(self):
        """The machine still takes connections and data, but the server does nothing with them."""
        self._server.send_signal(signal.SIGSTOP)
        children = subprocess.check_output(["pgrep", "-P", str(self._server.pid)]).split()
        pids = [*map(int, children), self._server.pid]
        try:
            for pid in pids:
                os.kill(pid, signal.SIGSTOP)
            yield
        finally:
            for pid in pids:
                os.kill(pid, signal.SIGCONT)

    def close(self):
        if self._server:
            self.stop(crash=True)
        shutil.rmtree(self._folder)
