"""The product as real processes, with a data folder, a port and a database of its own."""

import contextlib
import os
import re
import secrets
import signal
import socket
import subprocess
import sys
import uuid
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import psycopg
import pytest

from reach_core import documents
from reach_site.launch import redis_program
from tests.support.waiting import eventually

ROOT = Path(__file__).resolve().parents[2]
REACH = [sys.executable, "-m", "reach_site"]


def free_port():
    """Below the range that the system hands out, so that no other connection takes it before it is used."""
    while True:
        port = 10_000 + secrets.randbelow(22_000)
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def living():
    """Process id -> (parent's id, command line), without zombies."""
    listing = subprocess.run(["ps", "-Aww", "-o", "pid=,ppid=,stat=,args="], capture_output=True, text=True).stdout
    rows = (line.split(None, 3) for line in listing.splitlines())
    return {int(row[0]): (int(row[1]), row[3]) for row in rows if len(row) == 4 and not row[2].startswith("Z")}


class Process:
    def __init__(self, command, env, log, url=None):
        self.url = url
        self._log = log
        with log.open("wb") as file:
            self.popen = subprocess.Popen(
                command, env=env, stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True
            )
        self.pid = self.popen.pid

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    def wait_for(self, check, seconds=90):
        """Wait until `check()` is true or, given text, until the output matches it. Fails if the process ends."""

        def done():
            ended = self.popen.poll() is not None
            found = re.search(check, self.output) if isinstance(check, str) else check()
            assert found or not ended, f"ended with status {self.popen.returncode}"
            return found

        try:
            return eventually(done, seconds)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.output}") from None

    def descendants(self):
        """Process id -> command line, for everything that it started."""
        table, found = living(), {}
        parents = {self.pid} if self.popen.poll() is None else set()
        while parents := {pid for pid, (parent, _) in table.items() if parent in parents}:
            found.update({pid: table[pid][1] for pid in parents})
        return found

    def child(self, pattern):
        """The id of the descendant whose command line matches, such as " web", " worker" or "-server"."""
        return next((pid for pid, command in self.descendants().items() if re.search(pattern, command)), None)

    def stop(self, number=signal.SIGTERM):
        self.popen.send_signal(number)
        return self.popen.wait(90)

    def kill(self):
        """SIGKILL it and all that it started."""
        others = self.descendants()
        self.popen.kill()
        for pid in others:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.popen.wait()
        eventually(lambda: not others.keys() & living().keys())


class Installation:
    """On PostgreSQL if REACH_TEST_DATABASE_URL is set, else on SQLite. Change `env` before starting anything."""

    def __init__(self, folder, database_server=None):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.processes = []
        self._clients = []
        self.env = {
            **{name: value for name, value in os.environ.items() if not re.match("REACH_|DJANGO_|.*_URL$", name)},
            "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "sdk")]),
            "REACH_DATA_DIR": str(self.folder / "data"),
            "REACH_WEBHOOK_ALLOW_NETWORKS": "127.0.0.0/8",
        }
        self._server = os.environ.get("REACH_TEST_DATABASE_URL") if database_server is None else database_server
        if self._server:
            self._database = f"test_reach_{uuid.uuid4().hex}"
            self._on_server(f"CREATE DATABASE {self._database}")
            self.env["DATABASE_URL"] = urlsplit(self._server)._replace(path=f"/{self._database}").geturl()

    def up(self, *options):
        """Start `reach up` at `url`, and wait until it is ready."""
        process = self.start([*REACH, "up", "--port", str(self.port), *options], self.url)
        process.wait_for("is ready at")
        return process

    def redis(self):
        """Start a Redis, or start it again, for `web` and `worker`."""
        if "REDIS_URL" not in self.env:
            self.env["REDIS_URL"] = f"redis://127.0.0.1:{free_port()}"
        port = str(urlsplit(self.env["REDIS_URL"]).port)
        options = ["--port", port, "--bind", "127.0.0.1", "--save", "", "--dir", self.folder]
        process = self.start([redis_program.find_or_install(), *options])
        process.wait_for("Ready to accept")
        return process

    def web(self, port=None):
        """Start `reach web` at `url`, or on another port, and wait until it is ready."""
        url = f"http://127.0.0.1:{port or self.port}"
        process = self.start([*REACH, "web", "--port", str(port or self.port)], url)
        client = self.api(url=url)

        def ready():
            with contextlib.suppress(httpx.TransportError):
                return client.get("/readyz").is_success

        process.wait_for(ready)
        return process

    def worker(self):
        return self.start([*REACH, "worker"])

    def start(self, command, url=None):
        """Start any program with this environment. It is killed at the end."""
        self.processes.append(Process(command, self.env, self.folder / f"{len(self.processes)}.log", url))
        return self.processes[-1]

    def run(self, *words, check=True, input="", **env):
        """Run a `reach` command to its end."""
        done = subprocess.run(
            [*REACH, *map(str, words)], env=self.env | env, input=input, capture_output=True, text=True, timeout=150
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    def apply(self, manifest, **env):
        """Apply a dict or YAML text. Keywords are environment variables, for `secret_env`."""
        return self.run("apply", "-", input=manifest if isinstance(manifest, str) else documents.dump(manifest), **env)

    def key(self, *, tenant=None, agent=None):
        options = [*(["--tenant", tenant] if tenant else []), *(["--agent", agent] if agent else [])]
        return self.run("key", "create", *options).stdout.strip()

    def api(self, token=None, url=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._clients.append(httpx.Client(base_url=url or self.url, headers=headers, timeout=60, verify=False))
        return self._clients[-1]

    def close(self):
        for client in self._clients:
            client.close()
        for process in self.processes:
            process.kill()
            print(process.output)  # pytest shows it if the test failed.
        if self._server:
            self._on_server(f"DROP DATABASE {self._database} WITH (FORCE)")

    def _on_server(self, statement):
        with psycopg.connect(self._server, autocommit=True) as connection:
            connection.execute(statement)


@pytest.fixture
def installation(tmp_path):
    """For a wider scope, use `contextlib.closing(Installation(tmp_path_factory.mktemp("reach")))`."""
    with contextlib.closing(Installation(tmp_path)) as installation:
        yield installation
