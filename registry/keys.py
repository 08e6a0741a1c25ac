"""Making, finding and revoking keys."""

import secrets
from datetime import timedelta

from django.utils import timezone

from reach_core.batching import WriteBehind
from reach_core.crypto import token_digest
from reach_core.errors import Unauthenticated
from registry import lookups
from registry.models import Key

_USE_PRECISION = timedelta(minutes=1)


def issue(key: Key) -> str:
    """Save a new key and return its token, which is stored nowhere."""
    token = f"{'rt' if key.tenant_id else 'ra'}_{secrets.token_urlsafe(32)}"
    key.prefix, key.digest = token[:9], token_digest(token)
    key.save()
    return token


def revoke(key: Key) -> None:
    key.revoked_at = key.revoked_at or timezone.now()
    key.save(update_fields=["revoked_at"])


async def find(token: str) -> Key:
    key = await lookups.key(token_digest(token))
    if key is None:
        raise Unauthenticated("This key is not known.")
    if key.revoked_at:
        raise Unauthenticated("This key has been revoked.")
    now = timezone.now()
    if key.expires_at and key.expires_at <= now:
        raise Unauthenticated("This key has expired.")
    if key.last_used_at is None or now - key.last_used_at > _USE_PRECISION:
        key.last_used_at = now
        _uses.post(key.pk)
    return key


_uses: WriteBehind[int] = WriteBehind(lambda pks: Key.objects.filter(pk__in=pks).update(last_used_at=timezone.now()))
