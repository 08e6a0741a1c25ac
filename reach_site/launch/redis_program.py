"""Finds a Valkey or Redis server on this machine, or installs one. Run as a module, it prints the path."""

import fcntl
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured


def find() -> str | None:
    folders = [os.environ.get("PATH", os.defpath)]
    if (_own_folder() / "installed").exists():
        folders.append(str(_own_folder() / "bin"))
    path = os.pathsep.join(folders)
    return shutil.which("valkey-server", path=path) or shutil.which("redis-server", path=path)


def find_or_install() -> str:
    if program := find():
        return program
    _say("Neither valkey-server nor redis-server is on this machine.")
    for install in (_from_conda_forge, _from_system):
        install()
        if program := find():
            return program
    line = " && ".join(map(shlex.join, _system_commands())) or "conda install -c conda-forge valkey-server"
    raise ImproperlyConfigured(f"Set REDIS_URL, or install Redis with: {line}")


def _own_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "agent-reach-server/valkey"


def _from_conda_forge() -> None:
    # An activated conda or mamba is a shell function, and these variables name the program behind it.
    names = ("micromamba", "mamba", "conda", os.environ.get("MAMBA_EXE", ""), os.environ.get("CONDA_EXE", ""))
    conda = next(filter(None, map(shutil.which, names)), None)
    if conda is None:
        return
    folder = _own_folder()
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with open(folder.with_suffix(".lock"), "ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if find():
                return
            _say(f"Installing Valkey from conda-forge into {folder} ...")
            shutil.rmtree(folder, ignore_errors=True)  # What an interrupted install left.
            channel = ["--override-channels", "--channel", "conda-forge"]
            if _run([conda, "create", "--yes", "--quiet", "--prefix", str(folder), *channel, "valkey-server"]):
                (folder / "installed").touch()
    except OSError as error:
        _say(f"Cannot install into {folder}: {error.strerror}.")


def _system_commands() -> list[list[str]]:
    if shutil.which("brew"):
        return [["brew", "install", "valkey"]]
    if shutil.which("apt-get"):
        sudo = ["sudo"] if os.getuid() else []
        return [[*sudo, "apt-get", "update"], [*sudo, "apt-get", "install", "-y", "redis-server"]]
    return []


def _from_system() -> None:
    if not (commands := _system_commands()):
        return
    line = shlex.join(commands[-1])
    if sys.stdin.isatty():
        print(f"Run `{line}`? [Y/n] ", end="", file=sys.stderr, flush=True)
        answer = sys.stdin.readline()
        if not answer or answer.strip().lower() not in ("", "y", "yes"):
            return
    else:
        _say(f"Running `{line}` ...")
        # Nobody is there to type a password.
        commands = [["sudo", "-n", *command[1:]] if command[0] == "sudo" else command for command in commands]
    for command in commands:
        _run(command)


def _run(command: list[str]) -> bool:
    """Show the installer's output only if it fails."""
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, "DEBIAN_FRONTEND": "noninteractive"},
            text=True,
            errors="replace",
        )
    except OSError as error:
        _say(f"Cannot run {command[0]}: {error.strerror}.")
        return False
    if done.returncode:
        _say("\n".join([f"`{shlex.join(command)}` failed:", *done.stdout.splitlines()[-5:]]))
    return done.returncode == 0


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


if __name__ == "__main__":
    try:
        print(find_or_install())
    except ImproperlyConfigured as problem:
        sys.exit(str(problem))
