from django.db import models
from django.utils import timezone


class Alert(models.Model):
    """One spell during which a condition held."""

    class Kind(models.TextChoices):
        FAILURES = "failures", "Many failures"
        ERROR_RATE = "error_rate", "Rising error rate"
        BREAKER_OPEN = "breaker_open", "Open breaker"
        AGENT_OFFLINE = "agent_offline", "Offline agent"
        APPROVAL = "approval", "Call awaiting approval"
        ENDPOINT_DISABLED = "endpoint_disabled", "Disabled endpoint"

    kind = models.CharField(max_length=20, choices=Kind)
    subject = models.CharField(max_length=100, help_text="Which tool, agent, call or endpoint it is about.")
    tenant = models.ForeignKey(
        "registry.Tenant", null=True, on_delete=models.CASCADE, help_text="The tenant that hears of it too."
    )
    summary = models.TextField()
    link = models.CharField(max_length=2000, blank=True)
    fired_at = models.DateTimeField(default=timezone.now)
    resolved_at = models.DateTimeField(null=True, db_index=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["kind", "subject"], condition=models.Q(resolved_at=None), name="alert_fires_once"
            )
        ]

    def __str__(self) -> str:
        return self.summary
