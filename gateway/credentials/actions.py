"""What a tenant may see and do with credentials, through the API or the portal."""

from dataclasses import dataclass
from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet

from gateway.credentials import grants
from reach_core.errors import Conflict, InvalidRequest
from registry.models import Credential, Tenant

MAX_PER_TENANT = 500
WRITABLE = ("type", "secret", "username", "parameter", "client_auth", *Credential.USES[Credential.Type.REFRESH_TOKEN])


@dataclass(slots=True)
class Status:
    state: str  # ready, incomplete, not_connected or needs_reconnecting.
    problem: str = ""


def visible_to(tenant: Tenant) -> QuerySet[Credential]:
    """The tenant's own credentials, and the operator's applications that it can connect an account to."""
    own_names = Credential.objects.filter(tenant=tenant).values("name")
    offered = Q(tenant=None, shared=False) & ~Q(authorize_url="") & ~Q(name__in=own_names)
    return Credential.objects.filter(Q(tenant=tenant) | offered).prefetch_related("grants")


def status(credential: Credential, tenant_id: int | None) -> Status:
    if not credential.is_oauth:
        return Status("ready") if credential.secret else Status("incomplete", "It has no secret yet.")
    holder = grants.holder(credential, tenant_id)
    grant = next((grant for grant in credential.grants.all() if grant.tenant_id == holder), None)
    if grant and grant.problem:
        return Status("needs_reconnecting", grant.problem)
    has_tokens = grant and (grant.refresh_token or grants.is_fresh(grant))
    if credential.type == Credential.Type.CLIENT_CREDENTIALS or has_tokens or (credential.refresh_token and not holder):
        return Status("ready")
    return Status("not_connected", "No account is connected.")


@transaction.atomic
def replace_own(tenant: Tenant, name: str, values: dict[str, Any]) -> tuple[Credential, bool]:
    """Create or replace a credential, and say whether it is new.

    Nothing of the old one is kept, so a stored secret can never be redirected to another token URL.
    """
    Tenant.objects.select_for_update(no_key=True).get(pk=tenant.pk)
    own = Credential.objects.filter(tenant=tenant)
    old = own.filter(name=name).first() if name.isprintable() else None
    if old is None and own.count() >= MAX_PER_TENANT:
        raise Conflict(f"A tenant may keep {MAX_PER_TENANT} credentials. Delete one first.")
    credential = old or Credential(tenant=tenant, name=name)
    for field in WRITABLE:
        setattr(credential, field, values.get(field) or getattr(Credential(), field))
    credential.full_clean()
    if not credential.secret and credential.type != Credential.Type.REFRESH_TOKEN:
        raise InvalidRequest("`secret` is needed each time: a credential is replaced as a whole.")
    credential.save(by_tenant=True)
    return credential, old is None
