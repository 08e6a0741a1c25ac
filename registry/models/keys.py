from django.db import models
from django.utils import timezone


class Key(models.Model):
    """A tenant's or an agent's key. Only its hash is stored."""

    tenant = models.ForeignKey("registry.Tenant", null=True, blank=True, on_delete=models.CASCADE)
    agent = models.ForeignKey("registry.Agent", null=True, blank=True, on_delete=models.CASCADE)
    name = models.CharField(max_length=200, blank=True, help_text="Where the key is used, for your own reference.")
    prefix = models.CharField(max_length=12, editable=False)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    expires_at = models.DateTimeField(null=True, blank=True, help_text="Empty means never.")
    revoked_at = models.DateTimeField(null=True, editable=False)
    last_used_at = models.DateTimeField(null=True, editable=False)

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=models.Q(tenant__isnull=True) ^ models.Q(agent__isnull=True),
                name="key_has_one_owner",
                violation_error_message="Choose either a tenant or an agent.",
            )
        ]

    def __str__(self) -> str:
        return f"{self.prefix}…"

    @property
    def state(self) -> str:
        if self.revoked_at:
            return "revoked"
        return "expired" if self.expires_at and self.expires_at <= timezone.now() else "active"
