"""The private folder that holds the database, the secret key and Redis's socket when no setting names others."""

import contextlib
import fcntl
import hashlib
import os
import secrets
import stat
import tempfile
import time
from pathlib import Path
from typing import IO

from django.core.exceptions import ImproperlyConfigured

_OUR_NAMES = ("reach.", "secret_key", "redis.", "demo-keys.", "tmp", "lost+found")
_MAX_SOCKET_PATH_BYTES = 100  # macOS allows 103, and Linux 107.


def location() -> Path:
    if named := os.environ.get("REACH_DATA_DIR"):
        return Path(named).expanduser().resolve()
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "agent-reach-server"


def prepared() -> Path:
    folder = location()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
        # Closing a folder that also holds other things, such as /tmp, would lock other programs out. Our
        # files are private either way.
        loose = status.st_mode & 0o077 and not status.st_mode & stat.S_ISVTX and status.st_uid == os.getuid()
        if loose and all(name.startswith(_OUR_NAMES) for name in os.listdir(folder)):
            folder.chmod(0o700)
    except OSError as error:
        raise _unusable(folder, error) from None
    return folder


def private_file(name: str) -> Path:
    """A file in the folder that only its owner can read. It is created empty if it is missing."""
    file = prepared() / name
    try:
        # Never opened once it exists: closing any descriptor of a database drops SQLite's locks on it.
        with contextlib.suppress(FileExistsError):
            file.touch(mode=0o600, exist_ok=False)
        _keep_private(file)
    except OSError as error:
        raise _unusable(file, error) from None
    return file


def secret_key() -> str:
    file = prepared() / "secret_key"
    try:
        if not file.exists():
            # Linked into place whole, so that processes that start together agree on one key.
            with tempfile.NamedTemporaryFile("w", dir=file.parent) as draft:
                draft.write(secrets.token_urlsafe(48))
                draft.flush()
                os.fsync(draft.fileno())
                with contextlib.suppress(FileExistsError):
                    os.link(draft.name, file)
        _keep_private(file)
        key = file.read_text().strip()
    except OSError as error:
        raise _unusable(file, error) from None
    if not key:
        raise ImproperlyConfigured(f"{file} is empty. Restore it from a backup: stored secrets need that key.")
    return key


def lock() -> IO[str]:
    """Held by `reach up` and its children. The kernel frees it when the last one ends, so it is never stale."""
    file = private_file("reach.lock")
    held = file.open("a")
    for _ in range(20):  # After a SIGKILL, the last run's children take a moment to go.
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return held
        time.sleep(0.05)
    held.close()
    raise ImproperlyConfigured(
        f"`reach up` is already running on {file.parent} ({file.read_text().strip()}). "
        "Stop it, or set REACH_DATA_DIR to another folder."
    )


def redis_socket() -> Path:
    socket = location() / "redis.sock"
    if len(bytes(socket)) <= _MAX_SOCKET_PATH_BYTES:
        return socket
    # Not TMPDIR, which differs between shells: every process must arrive at the same path.
    folder = Path("/tmp") / f"agent-reach-{os.getuid()}-{hashlib.sha256(bytes(socket)).hexdigest()[:16]}"
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise ImproperlyConfigured(f"{folder} is not private to you. Remove it, or use a shorter REACH_DATA_DIR.")
    return folder / socket.name


def _keep_private(file: Path) -> None:
    status = file.stat()
    if status.st_mode & 0o077 and status.st_uid == os.getuid():
        file.chmod(0o600)


def _unusable(path: Path, error: OSError) -> ImproperlyConfigured:
    return ImproperlyConfigured(f"Cannot use {path}: {error.strerror}. Set REACH_DATA_DIR to a folder you can write.")
