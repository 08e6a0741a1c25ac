from django.contrib.auth.management.commands import createsuperuser

from reach_site.management.base import MigratedCommand


class Command(MigratedCommand, createsuperuser.Command):
    """Django's command, made to work on a new database."""
