"""The `reach` command: every word is a Django management command."""

import os
import sys

from django.core.management import execute_from_command_line


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "reach_site.settings")
    execute_from_command_line(["reach", *sys.argv[1:]])
