"""Starts the processes, keeps them running, and stops them in order."""

import argparse
import http.client
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import IO

from django.core.exceptions import ImproperlyConfigured

from reach_site import data_folder, settings
from reach_site.launch import ports, redis_program
from reach_site.launch.children import Child
from reach_site.settings.environment import env

_TICK_S = 0.05
_DRAIN_S = 50  # A web process gives open requests 25 s, and then its background work 20 s.
_REDIS_WAIT_S = 5


def main(words: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="reach up", description="Run Redis, the web process and a worker.")
    ports.add_arguments(parser)
    parser.add_argument("--demo", action="store_true", help="also run a sample service, two agents and one task")
    options = parser.parse_args(words)

    with data_folder.lock() as lock, ports.listen(options.host, options.port) as listener:
        lock.truncate(0)
        print(f"process {os.getpid()}, {ports.local_url(listener)}", file=lock, flush=True)
        Supervisor(listener, lock, demo=options.demo).run()


def _python(*words: str) -> list[str]:
    # Otherwise a folder named `gateway` or `notify` in the current directory would be imported in place of ours.
    return [sys.executable, "-P", "-m", *words]


def _private_redis(lock: IO[str]) -> Child:
    config = {
        "port": "0",
        "unixsocket": str(data_folder.redis_socket()),
        "unixsocketperm": "700",
        "dir": str(data_folder.location()),
        "loglevel": "warning",
        # The database is the truth. Only keys that would expire anyway are evicted, so never the job queue.
        "save": "",
        "appendonly": "no",
        "maxmemory": f"{settings.REACH_REDIS_MEMORY_MB}mb",
        "maxmemory-policy": "volatile-lru",
    }
    command = [redis_program.find_or_install(), *(word for key in config for word in (f"--{key}", config[key]))]
    return Child(
        "Redis",
        command,
        pass_fds=[lock.fileno()],
        stdout=data_folder.private_file("redis.log").open("w"),
        stderr=subprocess.STDOUT,
        env={**os.environ, "LC_ALL": "C"},  # It refuses to start under a locale that is not installed.
    )


class Supervisor:
    def __init__(self, listener: socket.socket, lock: IO[str], *, demo: bool) -> None:
        self._listener = listener
        self._local_url = ports.local_url(listener)
        self._url = settings.REACH_PUBLIC_URL if env.str("REACH_PUBLIC_URL", "") else self._local_url
        self._stop_requests = 0
        self._redis = [] if env.str("REDIS_URL", "") else [_private_redis(lock)]
        self._demo: list[Child] = []
        environment = {**os.environ, "REACH_PUBLIC_URL": self._url, "PYTHONUNBUFFERED": "1"}
        environment.setdefault("MALLOC_ARENA_MAX", "1")  # Else glibc keeps freed memory apart for each thread.
        environment["REACH_LOG_FORMAT"] = env.str("REACH_LOG_FORMAT", "text")
        root = Path(__file__).parents[2]
        if (root / "manage.py").exists():  # A checkout, which need not be installed.
            paths = [str(root), str(root / "sdk"), os.environ.get("PYTHONPATH")]
            environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        if demo:
            environment.setdefault("REACH_LOG_LEVEL", "WARNING")  # A line per task would break up its story.
            # Held for the whole run, so the one port that webhooks may reach can never be another program's.
            self._receiver = ports.listen("127.0.0.1", 0)
            environment["REACH_DEMO_RECEIVER_PORT"] = str(self._receiver.getsockname()[1])
            fd = self._receiver.fileno()
            own = {**environment, "REACH_DEMO_RECEIVER_FD": str(fd)}
            self._demo = [Child("The demo", _python("reach_site.demo"), env=own, pass_fds=[lock.fileno(), fd])]
        web = _python("reach_site", "web", "--fd", str(listener.fileno()), "--first-start")
        self._web = Child("The web process", web, env=environment, pass_fds=[lock.fileno(), listener.fileno()])
        self._roles = [
            self._web,
            Child("The worker", _python("reach_site", "worker"), env=environment, pass_fds=[lock.fileno()]),
        ]

    def run(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # Honour nohup.
                signal.signal(number, self._request_stop)
        try:
            for child in (*self._redis, *self._roles):
                child.start()
            if self._wait_until_ready():
                self._web.command.remove("--first-start")
                print(f"Agent-Reach is ready at {self._url}, with its data in {data_folder.location()}")
                print(f"Admin: {self._url}/admin/   Board: {self._url}/board/   API: {self._url}/api/docs")
                print("Ctrl-C stops it.", flush=True)
                for child in self._demo:
                    child.start()
                self._keep_running()
        finally:
            self._listener.close()  # Once the web process closes it too, callers are refused and do not hang.
            # The demo's agents report to the web process, and both roles use Redis while they drain.
            for children in (self._demo, self._roles, self._redis):
                self._stop(children)

    def _request_stop(self, *unused: object) -> None:
        self._stop_requests += 1

    def _wait_until_ready(self) -> bool:
        """Whatever ends before the first answer is misconfigured, and restarting it would not help."""
        refused_since = None
        while not self._stop_requests:
            for child in (*self._redis, *self._roles):
                if (status := child.reap()) is None:
                    continue
                if child in self._redis:
                    log = (data_folder.location() / "redis.log").read_text(errors="replace").strip()
                    raise ImproperlyConfigured(f"Redis did not start: {log.rpartition(chr(10))[2] or status}")
                if status > 0:
                    sys.exit(status)  # It has said why.
                child.start()
            if (answer := self._probe()) == 200:
                return True
            if answer is not None:
                refused_since = refused_since or time.monotonic()
                if not self._redis and time.monotonic() - refused_since > _REDIS_WAIT_S:
                    raise ImproperlyConfigured("Redis at REDIS_URL does not answer. `reach doctor` says why.")
            time.sleep(_TICK_S)
        return False

    def _probe(self) -> int | None:
        # The connection waits in the listener's queue, so the answer comes as soon as the web process is up.
        client = http.client.HTTPConnection(self._local_url.removeprefix("http://"), timeout=3)
        try:
            client.request("GET", "/readyz")
            return client.getresponse().status
        except (OSError, http.client.HTTPException):
            return None
        finally:
            client.close()

    def _keep_running(self) -> None:
        while not self._stop_requests:
            for child in (*self._redis, *self._roles, *self._demo):
                status = child.reap()
                if status is not None and not (status == 0 and child in self._demo):
                    how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
                    print(f"reach: {child.name} {how}. Restarting it.", file=sys.stderr)
                    child.restart_later()
                child.restart_if_due()
            time.sleep(_TICK_S * 2)

    def _stop(self, children: list[Child]) -> None:
        """A second Ctrl-C ends the wait."""
        for child in children:
            child.ask_to_stop()
        ends = time.monotonic() + _DRAIN_S
        while any(child.running for child in children) and self._stop_requests < 2 and time.monotonic() < ends:
            time.sleep(_TICK_S / 5)
        for child in children:
            child.kill()
