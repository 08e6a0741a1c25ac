"""Keeps OAuth access tokens fresh. A refresh token may work only once, so one process at a time claims
the grant, asks the token server and commits the answer before anybody uses it."""

import asyncio
import time
import uuid
from datetime import timedelta
from typing import Any

from django.db.models import Q
from django.utils import timezone

from gateway.credentials import signals, token_server
from gateway.credentials.errors import CredentialError, NeedsReconnecting
from reach_core import db
from reach_core.errors import STORE_DOWN
from reach_core.fields import Secret
from registry.models import Credential, Grant

_CLAIM = timedelta(seconds=token_server.SECONDS + 10)
_POLL_SECONDS = 0.05
_COMMIT_SECONDS = 120
_QUIET_AFTER_REFUSAL = timedelta(seconds=30)
_QUIET_AFTER_REJECTION = timedelta(seconds=5)
_EARLY_SECONDS = 30  # A token is renewed this long before its end, or a tenth of its life if that is less.


def holder(credential: Credential, tenant_id: int | None) -> int | None:
    """The `tenant` of the grant that serves this tenant."""
    return tenant_id if credential.connects_per_tenant else None


def is_fresh(grant: Grant) -> bool:
    return bool(grant.access_token) and (grant.renew_at is None or timezone.now() < grant.renew_at)


def refresh_token(credential: Credential, grant: Grant) -> str:
    first = "" if grant.tenant_id else credential.refresh_token.reveal().strip()
    return grant.refresh_token.reveal() or first


def stored(tokens: token_server.Tokens) -> dict[str, Any]:
    """The fields of a grant that holds these tokens."""
    life = tokens.lifetime
    return {
        "access_token": Secret.of(tokens.access),
        **({"refresh_token": Secret.of(tokens.refresh)} if tokens.refresh else {}),
        "renew_at": life and timezone.now() + timedelta(seconds=life - min(_EARLY_SECONDS, life / 10)),
        "refused_at": None,
        "problem": "",
    }


async def fresh(credential_id: int, holder_id: int | None) -> Grant:
    """A grant with an access token. Never cancel this: the token server's answer would be lost."""
    claim = uuid.uuid4()
    while True:
        grant = await db.run(db.committed, _fresh_or_claimed, credential_id, holder_id, claim)
        if grant is None:
            await asyncio.sleep(_POLL_SECONDS)
        elif grant.claim != claim or await _renew(grant):
            return grant


def _fresh_or_claimed(credential_id: int, holder_id: int | None, claim: uuid.UUID) -> Grant | None:
    # The row, not the cache: tokens must go only to the token URL that they belong to now.
    credential = Credential.objects.select_for_update().filter(pk=credential_id).first()
    if credential is None or not credential.is_oauth:
        raise CredentialError("The credential has just been changed or deleted.", retry_after=1)
    grant = credential.grants.select_for_update().filter(tenant=holder_id).first()
    grant = grant or credential.grants.create(tenant_id=holder_id)
    now = timezone.now()
    if is_fresh(grant):
        return grant
    if grant.claimed_until and now < grant.claimed_until:
        return None
    if grant.refused_at and now < grant.refused_at + _QUIET_AFTER_REFUSAL:
        raise NeedsReconnecting(credential.name, grant.problem)
    if credential.type == Credential.Type.REFRESH_TOKEN and not refresh_token(credential, grant):
        raise NeedsReconnecting(credential.name, "No account is connected.")
    grant.claim, grant.claimed_until = claim, now + _CLAIM
    grant.save(update_fields=["claim", "claimed_until"])
    return grant


async def _renew(grant: Grant) -> bool:
    """False if the credential changed meanwhile, so that the answer is of no use."""
    credential = grant.credential
    changes: dict[str, Any] = {}
    try:
        if credential.type == Credential.Type.REFRESH_TOKEN:
            form = {"grant_type": "refresh_token", "refresh_token": refresh_token(credential, grant)}
        else:
            form = {"grant_type": "client_credentials", **({"scope": credential.scope} if credential.scope else {})}
        changes = stored(await token_server.ask(credential, form))
    except NeedsReconnecting as refusal:
        changes = {"refused_at": timezone.now(), "problem": refusal.reason}
        raise
    finally:
        kept = await _commit(grant, changes)
    for name, value in changes.items():
        setattr(grant, name, value)
    return kept


async def _commit(grant: Grant, changes: dict[str, Any]) -> bool:
    # The new refresh token exists nowhere else, so it is held while the database restarts.
    ends = time.monotonic() + _COMMIT_SECONDS
    while True:
        try:
            return await db.run(db.committed, _release, grant, changes)
        except STORE_DOWN:
            if time.monotonic() > ends:
                raise
            await asyncio.sleep(0.25)


def _release(grant: Grant, changes: dict[str, Any]) -> bool:
    kept = Grant.objects.filter(pk=grant.pk, claim=grant.claim).update(**changes, claim=None, claimed_until=None)
    if kept and changes.get("problem") and not grant.problem:
        tenant_id = grant.tenant_id or grant.credential.tenant_id
        signals.needs_reconnecting.send(
            Credential, credential=grant.credential, tenant_id=tenant_id, reason=changes["problem"]
        )
    return bool(kept)


def drop_access_token(grant: Grant) -> bool:
    """After a 401. True if there is, or can be, another token. An upstream that rejects every token gets
    a new one only now and then."""
    now = timezone.now()
    row = Grant.objects.filter(pk=grant.pk)
    due = Q(rejected_at=None) | Q(rejected_at__lt=now - _QUIET_AFTER_REJECTION)
    row.filter(due, access_token=grant.access_token).update(access_token="", rejected_at=now)
    return not row.filter(access_token=grant.access_token).exists()
