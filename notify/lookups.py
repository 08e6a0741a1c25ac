"""The cached reads of endpoints, bots and callback secrets."""

from typing import Any
from uuid import UUID

from notify.models import Bot, CallbackSecret, Endpoint
from reach_core import db
from registry.cache import cached
from registry.models import Revision, Tenant

_REVISION = f"SELECT value FROM {Revision._meta.db_table} WHERE model = %s"


def endpoints_by_tenant() -> dict[int | None, list[Endpoint]]:
    """Never stale, at the cost of one look-up by key: a result that missed a new endpoint would be lost to it."""
    with db.cursor() as cursor:
        cursor.execute(_REVISION, [Endpoint._meta.label])
        revision = cursor.fetchone()
    return _endpoints_at.sync(revision)


@cached(Endpoint)
def _endpoints_at(revision: Any) -> dict[int | None, list[Endpoint]]:
    by_tenant: dict[int | None, list[Endpoint]] = {}
    for endpoint in Endpoint.objects.all():
        by_tenant.setdefault(endpoint.tenant_id, []).append(endpoint)
    return by_tenant


@cached(CallbackSecret)
def callback_secret(tenant_id: int) -> CallbackSecret:
    return CallbackSecret.of(tenant_id)


@cached(Bot, Tenant)
def bots() -> dict[UUID, Bot]:
    return {bot.public_id: bot for bot in Bot.objects.filter(enabled=True, tenant__enabled=True)}
