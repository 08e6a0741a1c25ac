"""The installer's choices, with stand-ins for the package managers. CI runs the real one."""

import os
import pty
import subprocess
import sys

import pytest


@pytest.fixture
def machine(tmp_path):
    (tmp_path / "bin").mkdir()

    def run(stdin=subprocess.DEVNULL, **programs):
        for name, script in programs.items():
            (tmp_path / "bin" / name).write_text(f"#!/bin/sh\nPATH=/usr/bin:/bin\n{script}\n")
            (tmp_path / "bin" / name).chmod(0o755)
        return subprocess.run(
            [sys.executable, "-m", "reach_site.launch.redis_program"],
            env={"PATH": str(tmp_path / "bin"), "XDG_CACHE_HOME": str(tmp_path), "BIN": str(tmp_path / "bin")},
            stdin=stdin,
            capture_output=True,
            text=True,
        )

    return run


CONDA = 'mkdir -p "$5/bin"; cp "$0" "$5/bin/valkey-server"'
BREW = 'cp "$0" "$BIN/valkey-server"'


def test_conda_forge_is_used_once(machine, tmp_path):
    assert "Installing Valkey" in machine(mamba=CONDA).stderr
    again = machine()
    assert (again.stdout, again.stderr) == (f"{tmp_path}/agent-reach-server/valkey/bin/valkey-server\n", "")


def test_half_finished_install_is_not_used(machine, tmp_path):
    done = machine(conda=f"{CONDA}; echo no network; exit 1", brew=BREW)
    assert "no network" in done.stderr
    assert done.stdout == f"{tmp_path}/bin/valkey-server\n"


@pytest.mark.parametrize(("answer", "status"), [(b"\n", 0), (b"n\n", 1)])
def test_on_a_terminal_it_asks_first(machine, answer, status):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    done = machine(terminal, brew=BREW)
    os.close(keyboard)
    os.close(terminal)
    assert "Run `brew install valkey`?" in done.stderr
    assert done.returncode == status


def test_failing_that_it_prints_the_line_to_run(machine):
    assert machine(brew="exit 1").stderr.endswith("install Redis with: brew install valkey\n")
