from django.contrib.auth.management.commands import changepassword

from reach_site.management.base import MigratedCommand


class Command(MigratedCommand, changepassword.Command):
    """Django's command, made to work on a new database."""
