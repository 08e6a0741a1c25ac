from django.db import models

from registry.models.base import Named, money_field


class Tenant(Named):
    """A customer or team. Its tasks, credentials and endpoints are kept apart from every other's."""

    QUOTA_FIELDS = (
        "max_running_tasks",
        "max_pending_tasks",
        "max_slots_per_agent",
        "tool_calls_per_minute",
        "cost_per_month",
    )

    enabled = models.BooleanField(default=True, help_text="A disabled tenant's keys and leases are refused.")
    max_running_tasks = models.PositiveIntegerField(
        null=True, blank=True, help_text="Tasks that agents may hold at once. Empty means no limit."
    )
    max_pending_tasks = models.PositiveIntegerField(
        null=True, blank=True, help_text="Tasks that may wait in the queue. Empty means a fair share of it."
    )
    max_slots_per_agent = models.PositiveIntegerField(
        null=True, blank=True, help_text="Slots of any one agent that it may hold. Empty means no limit."
    )
    tool_calls_per_minute = models.PositiveIntegerField(
        null=True, blank=True, help_text="Calls to all tools together. Empty means no limit."
    )
    cost_per_month = money_field(
        null=True,
        blank=True,
        help_text="The cost of its calls in a calendar month, UTC. Empty means no limit.",
    )

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["name"], name="tenant_name")]
