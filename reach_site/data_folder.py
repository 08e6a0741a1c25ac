"""The private folder that holds the database, the secret key and Redis's socket when no setting names others."""

import contextlib
import os
import secrets
import tempfile
from pathlib import Path


def location() -> Path:
    if named := os.environ.get("REACH_DATA_DIR"):
        return Path(named).expanduser().resolve()
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "agent-reach-server"


def prepared() -> Path:
    folder = location()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def secret_key() -> str:
    file = prepared() / "secret_key"
    if not file.exists():
        # Linked into place whole, so that processes that start together agree on one key.
        with tempfile.NamedTemporaryFile("w", dir=file.parent) as draft:
            draft.write(secrets.token_urlsafe(48))
            draft.flush()
            os.fsync(draft.fileno())
            with contextlib.suppress(FileExistsError):
                os.link(draft.name, file)
    return file.read_text().strip()


def redis_socket() -> Path:
    return location() / "redis.sock"
