"""What the parts share: an installation, a static upstream, a checked load, the peers, and readings of processes."""

import contextlib
import io
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from tests.support.processes import Installation, Process, free_port

HERE = Path(__file__).parent
PROGRAMS = HERE / "programs"
SERVER_CORE, LOAD_CORE = sorted(os.sched_getaffinity(0))[:2]
PEERS = {"gateway": "fastmcp==4.2.12 uvloop httptools", "engines": "dbos==3.9.0 procrastinate==3.10.0 uvloop"}


@contextlib.contextmanager
def installation(postgresql: bool = False) -> Iterator[Installation]:
    server = os.environ.get("REACH_TEST_DATABASE_URL", "") if postgresql else ""
    if postgresql and not server:
        sys.exit("Set REACH_TEST_DATABASE_URL to a PostgreSQL server on which databases can be made.")
    with tempfile.TemporaryDirectory() as folder:
        reach = Installation(folder, server)
        reach.env.pop("PYTHONDONTWRITEBYTECODE", None)
        try:
            yield reach
        except BaseException:
            reach.close()  # This prints the processes' output.
            raise
        with contextlib.redirect_stdout(io.StringIO()):
            reach.close()


def peer_python(name: str) -> Path:
    folder = HERE.parent / ".peers" / name
    done = folder / "installed"
    if not done.exists() or done.read_text() != PEERS[name]:
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "-q", *PEERS[name].split()], check=True, stdout=sys.stderr)
        done.write_text(PEERS[name])
    return folder / "bin/python"


@contextlib.contextmanager
def on_core(core: int) -> Iterator[None]:
    """Processes started meanwhile, and all that they start, run on this core alone."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def listening(process: Process, port: int) -> str:
    def accepts() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    process.wait_for(accepts)
    return f"http://127.0.0.1:{port}"


def static_upstream(reach: Installation, files: dict[str, bytes], token: str) -> str:
    """nginx, answering GET and POST on /NAME with the file, to those who send the token."""
    folder, port = reach.folder / "upstream", free_port()
    folder.mkdir()
    reach.folder.chmod(0o755)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    temporary = "".join(f"{kind}_temp_path tmp;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(
        f"daemon off; pid nginx.pid; events {{}} http {{ access_log off; {temporary} keepalive_requests 1000000;"
        f"default_type application/json; server {{ listen 127.0.0.1:{port}; root {folder}; error_page 405 =200 $uri;"
        f'if ($http_authorization != "Bearer {token}") {{ return 401; }} }} }}'
    )
    with on_core(LOAD_CORE):
        return listening(reach.start([shutil.which("nginx"), "-e", "stderr", "-p", folder, "-c", "nginx.conf"]), port)


def wrk(
    url: str, body: object, headers: dict[str, str], expect: str, connections: int, seconds: int
) -> dict[str, float]:
    """POST in a closed loop. Every reply must be a 2xx that holds `expect`."""
    lines = [f"-H{name}: {value}" for name, value in {"Content-Type": "application/json", **headers}.items()]
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "20s", "-s", PROGRAMS / "checked.lua"]
    with on_core(LOAD_CORE):
        run = subprocess.run([*command, *lines, url, "--", json.dumps(body), expect], capture_output=True, text=True)
    found = json.loads(run.stdout.splitlines()[-1])
    if found.pop("wrong") or not found["count"]:
        raise RuntimeError(f"Wrong replies from {url}:\n{run.stdout[:3000]}")
    return found


def family(process: Process) -> list[int]:
    return [process.pid, *process.descendants()]


def cpu_seconds(pids: Iterable[int]) -> float:
    stats = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids)
    return sum(int(fields[11]) + int(fields[12]) for fields in stats) / os.sysconf("SC_CLK_TCK")


def megabytes(pids: Iterable[int], kind: str = "VmRSS") -> float:
    """Resident memory now or, for "VmHWM", at its peak."""
    return sum(int(Path(f"/proc/{pid}/status").read_text().split(f"{kind}:")[1].split()[0]) for pid in pids) / 1024
