"""The `reach` command. Every word but `up` is a Django management command."""

import contextlib
import io
import os
import resource
import sys
from importlib import import_module
from importlib.metadata import version

from django.core.exceptions import ImproperlyConfigured

_HELP = """\
usage: reach COMMAND [OPTIONS]

Run
  up [--port 8000] [--demo]   Run everything on this machine: Redis, the web process and a worker
  web                         Serve the API, MCP and the pages
  worker                      Route tasks, run background calls and deliver results

Configure
  apply FILE [--dry-run]      Create or update what a YAML or JSON manifest names
  export                      Print the manifest of what exists, without secrets
  key create                  Print a new key for a --tenant or an --agent
  import openapi|mcp SOURCE   Make tools from an OpenAPI description or an MCP server

Operate
  doctor                      Name what is misconfigured
  backup FILE, restore FILE   Copy all data to a file, and back into SQLite or PostgreSQL
  migrate                     Bring the database's tables up to date
  changepassword admin        Set an operator's password
  rotate-secrets              Encrypt stored secrets again with the current secret key

`reach COMMAND --help` explains one. Any other word is a Django management command: `reach help --commands`.\
"""


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "reach_site.settings")
    words = sys.argv[1:]
    if words[:1] in (["web"], ["worker"]):
        os.environ["REACH_LOG_FORMAT"] = os.environ.get("REACH_LOG_FORMAT") or "json"
    _allow_many_connections()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # A manifest is UTF-8 in any locale.
    try:
        match words:
            case [] | ["help" | "--help" | "-h"]:
                print(_HELP)
            case ["version" | "--version"]:
                print(version("agent-reach-server"))
            case ["up", *options]:
                # Django is not loaded for this one: the children need it, and they start sooner without.
                import_module("reach_site.launch.up").main(options)
            case ["help", "up"]:
                import_module("reach_site.launch.up").main(["--help"])
            case _:
                _manage(words)
    except ImproperlyConfigured as error:
        sys.exit(f"reach: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # Such as `reach export | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)


def _allow_many_connections() -> None:
    """Shells start programs with room for 256 or 1,024 open files, and each waiting agent or call takes one."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in (10_240, 65_536):  # Some versions of macOS refuse more than the first.
        if 0 <= soft < wanted:
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))


def _manage(words: list[str]) -> None:
    from django.core.management import execute_from_command_line

    from reach_core.errors import STORE_DOWN, ReachError

    # Django would hide a bad setting behind "Unknown command".
    import_module(os.environ["DJANGO_SETTINGS_MODULE"])
    try:
        execute_from_command_line(["reach", *words])
    except (ReachError, *STORE_DOWN) as error:
        if "--traceback" in words:
            raise
        sys.exit(f"reach: {error}")
