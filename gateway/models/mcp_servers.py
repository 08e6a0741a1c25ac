from django.db import models
from django.utils import timezone

from reach_core.fields import JSONText


class McpServer(models.Model):
    """What the last check found at an MCP server. Its rows follow the tools, and nobody edits them."""

    class State(models.TextChoices):
        OK = "ok", "OK"
        CHANGED = "changed", "Changed"
        DOWN = "down", "Down"
        UNCHECKED = "unchecked", "Not checked"

    # A digest of the three fields that follow it.
    key = models.CharField(max_length=32, unique=True)
    tenant = models.ForeignKey("registry.Tenant", null=True, on_delete=models.CASCADE, related_name="+")
    prefix = models.CharField(max_length=200)
    endpoint = models.CharField(max_length=2000)

    state = models.CharField(max_length=10, choices=State, default=State.UNCHECKED)
    problem = models.TextField(blank=True)
    offered = JSONText(null=True, help_text="The tools that it last listed.")
    checked_at = models.DateTimeField(null=True)
    due_at = models.DateTimeField(default=timezone.now)

    class Meta:
        verbose_name = "MCP server"
        ordering = ["prefix", "pk"]

    def __str__(self) -> str:
        return self.prefix
