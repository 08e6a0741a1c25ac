from django.db import models
from django.utils import timezone

from reach_core.fields import JSONText, SecretField


class Change(models.Model):
    """One entry of the audit log. It names things rather than pointing at them, so it outlives them."""

    class Action(models.TextChoices):
        CREATED = "created"
        CHANGED = "changed"
        DELETED = "deleted"

    class Door(models.TextChoices):
        ADMIN = "admin"
        API = "api", "API"
        PORTAL = "portal"
        MANIFEST = "manifest"
        COMMAND = "command"
        SYSTEM = "system"

    created_at = models.DateTimeField("when", default=timezone.now)
    actor = models.CharField("who", max_length=200)
    door = models.CharField("through", max_length=10, choices=Door)
    action = models.CharField(max_length=30, help_text="created, changed, deleted, or a deed such as approved.")
    model = models.CharField(max_length=100)
    object_id = models.CharField(max_length=64)
    object_name = models.CharField(max_length=200)
    tenant = models.ForeignKey(
        "registry.Tenant", null=True, on_delete=models.DO_NOTHING, db_constraint=False, related_name="+"
    )
    fields = JSONText(default=dict, help_text="Each field's value before and after, with secrets masked.")
    previous = SecretField(blank=True, help_text="The values that a rollback restores, as JSON.")

    class Meta:
        verbose_name_plural = "audit log"
        indexes = [models.Index(fields=["model", "object_id", "id"], name="changes_of_object")]

    def __str__(self) -> str:
        return f"{self.actor} {self.action} {self.object_name}"
