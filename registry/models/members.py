from datetime import datetime, timedelta

from django.conf import settings
from django.db import models
from django.utils import timezone


def in_a_week() -> datetime:
    return timezone.now() + timedelta(days=7)


class Member(models.Model):
    """Lets a user into one tenant's portal."""

    tenant = models.ForeignKey("registry.Tenant", on_delete=models.CASCADE, related_name="members")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.CASCADE, related_name="memberships")
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "user"], name="member_once")]

    def __str__(self) -> str:
        return str(self.user)


class Invitation(models.Model):
    """A link that makes one person a member. Only its hash is stored."""

    tenant = models.ForeignKey("registry.Tenant", on_delete=models.CASCADE)
    note = models.CharField(max_length=200, blank=True, help_text="Whom it is for. Only operators see this.")
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    expires_at = models.DateTimeField(default=in_a_week)
    accepted_at = models.DateTimeField(null=True, editable=False)
    accepted_by = models.CharField(max_length=150, blank=True, editable=False)

    def __str__(self) -> str:
        return self.note or f"Invitation {self.pk}"

    @property
    def state(self) -> str:
        return "accepted" if self.accepted_at else "expired" if self.expires_at <= timezone.now() else "waiting"
