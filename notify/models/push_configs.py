from django.db import models

from reach_core.fields import SecretField


class PushConfig(models.Model):
    """Where an A2A client wants to hear that one task has ended."""

    task = models.ForeignKey("dispatch.Task", on_delete=models.CASCADE, related_name="push_configs", db_index=False)
    name = models.CharField(max_length=200, help_text="Its id, in A2A's terms.")
    url = SecretField()
    token = SecretField(blank=True)
    scheme = models.CharField(max_length=200, blank=True)
    credentials = SecretField(blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["task", "name"], name="push_config_name_per_task")]

    def __str__(self) -> str:
        return self.name
