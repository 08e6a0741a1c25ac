"""Inviting a person to a tenant's portal, by a link that works once."""

import secrets

from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from reach_core.crypto import token_digest
from reach_core.errors import Conflict, NotFound
from registry import audit
from registry.models import Invitation, Member


def issue(invitation: Invitation) -> str:
    """Save a new invitation and return its token, which is stored nowhere."""
    token = secrets.token_urlsafe(32)
    invitation.digest = token_digest(token)
    invitation.save()
    return token


def find(token: str) -> Invitation:
    """The invitation, if it can still be accepted."""
    invitation = Invitation.objects.select_related("tenant").filter(digest=token_digest(token)).first()
    if invitation is None:
        raise NotFound("This invitation is not known. The link may be cut short, or it was withdrawn.")
    if invitation.state != "waiting":
        raise Conflict(f"This invitation has {'been used' if invitation.accepted_at else 'expired'}.")
    return invitation


@transaction.atomic
def accept(token: str, user: User) -> Member:
    """Use the invitation up. A new user is saved only if that succeeds."""
    invitation = find(token)
    member = Member.objects.filter(tenant=invitation.tenant, user=user.pk).first() if user.pk else None
    if member:
        return member  # The link stays good for the person that it was meant for.
    unused = Invitation.objects.filter(pk=invitation.pk, accepted_at=None)
    if not unused.update(accepted_at=timezone.now(), accepted_by=user.username):
        raise Conflict("This invitation has been used.")
    if user.pk is None:
        user.save()
    audit.record("accepted", invitation, user=user.username)
    return Member.objects.get_or_create(tenant=invitation.tenant, user=user)[0]
