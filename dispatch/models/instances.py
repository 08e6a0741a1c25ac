from django.db import models
from django.utils import timezone

from reach_core.fields import JSONText


class Instance(models.Model):
    """One running process of an agent. An agent that tasks are pushed to has one, which stands for its address."""

    ADDRESS = "address"  # The name of that one.

    agent = models.ForeignKey("registry.Agent", on_delete=models.CASCADE, related_name="instances", db_index=False)
    name = models.CharField(max_length=200)
    online = models.BooleanField(default=True)
    draining = models.BooleanField(default=False)
    slots = models.PositiveIntegerField(null=True, help_text="As it reported. The agent's limit also applies.")
    skills = JSONText(null=True, help_text="As it reported. Empty means all of the agent's.")
    tools = JSONText(null=True, help_text="As it reported. This grants nothing.")
    lists_tasks = models.BooleanField(default=False, editable=False, help_text="It says which tasks it holds.")
    load = models.FloatField(default=0)
    stops = JSONText(null=True, editable=False, help_text="Ended attempts that its next heartbeat will hear of.")
    created_at = models.DateTimeField(default=timezone.now)
    seen_at = models.DateTimeField(default=timezone.now)
    listening_until = models.DateTimeField(
        default=timezone.now, editable=False, help_text="Until then it can be expected to collect a task."
    )
    turn = models.BigIntegerField(default=0, editable=False, help_text="Higher if it was given a task more lately.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "name"], name="instance_name_per_agent")]
        indexes = [models.Index(fields=["online"], name="instance_online")]

    def __str__(self) -> str:
        return self.name


class Pulse(models.Model):
    """One row: the latest unbroken stretch of time in which agents could reach a web process."""

    since = models.DateTimeField()
    until = models.DateTimeField()

    def __str__(self) -> str:
        return f"{self.since} to {self.until}"
