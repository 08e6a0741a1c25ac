from datetime import timedelta
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.base import CommandParser
from django.utils import timezone

from reach_core.errors import InvalidRequest, NotFound
from reach_site.management.base import DataCommand
from reach_site.manifest.directory import Directory
from registry import keys
from registry.models import Agent, Key, Tenant


class Command(DataCommand):
    help = "Create, list and revoke keys."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        create = actions.add_parser("create", help="print a new key, and only that")
        create.add_argument("--tenant", help="the key's tenant or, with --agent, that agent's tenant")
        create.add_argument("--agent", help="the key's agent")
        create.add_argument("--name", default="", help="where the key is used, for your own reference")
        create.add_argument("--days", type=int, help="days until it expires (never)")
        actions.add_parser("list", help="print each key's prefix, owner and state")
        actions.add_parser("revoke", help="refuse a key from now on").add_argument("prefix", help="as `list` shows it")

    def handle(self, *args: Any, action: str, **options: Any) -> None:
        if action == "create":
            self._create(options["tenant"], options["agent"], options["name"], options["days"])
        elif action == "list":
            self._list()
        else:
            self._revoke(options["prefix"])

    def _create(self, tenant: str | None, agent: str | None, name: str, days: int | None) -> None:
        if days is not None and not 1 <= days <= 36_500:
            raise InvalidRequest("--days must be between 1 and 36500.")
        key = Key(name=name, expires_at=timezone.now() + timedelta(days) if days else None)
        try:
            if agent:
                key.agent = _agent(agent, tenant)
            elif tenant:
                key.tenant = Directory().find(Tenant, tenant, None)
            else:
                raise InvalidRequest("Give --tenant NAME or --agent NAME.")
        except ValidationError as error:
            raise NotFound(f"{error.message} `reach export` shows what exists, and `reach apply` adds to it.") from None
        try:
            key.clean_fields(exclude={"prefix", "digest", "revoked_at", "last_used_at"})
        except ValidationError as error:
            raise InvalidRequest(f"--name: {error.messages[0]}") from None
        self.stdout.write(keys.issue(key))

    def _list(self) -> None:
        for key in Key.objects.select_related("tenant", "agent").order_by("pk"):
            owner = f"tenant {key.tenant}" if key.tenant else f"agent {key.agent}"
            self.stdout.write(f"{key.prefix}  {key.state:7}  {owner}  {key.name}".rstrip())

    def _revoke(self, prefix: str) -> None:
        found = Key.objects.filter(prefix=prefix)
        if not found:
            raise NotFound("No key has this prefix. Give it as `reach key list` shows it.")
        if len(found) > 1:
            raise InvalidRequest(f"{len(found)} keys have this prefix. Revoke the right one in the admin.")
        keys.revoke(found[0])


def _agent(name: str, tenant: str | None) -> Agent:
    directory = Directory()
    owners = [owner for owner, known in directory.rows(Agent) if known == name]
    if tenant:
        directory.find(Tenant, tenant, None)
        if None in owners and tenant not in owners:
            # Its key claims every tenant's tasks, which is more than was asked for.
            raise InvalidRequest(f"The agent `{name}` is shared by all tenants. Leave out --tenant.")
    elif len(owners) > 1:
        choices = " or ".join(f"--agent {owner or ''}/{name}" for owner in owners)
        raise InvalidRequest(f"Several agents are named `{name}`. Choose {choices}.")
    return directory.find(Agent, name, tenant)
