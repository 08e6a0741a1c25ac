from django.db import models
from django.utils import timezone

from reach_core.fields import JSONText
from reach_core.ids import new_id


class Task(models.Model):
    class State(models.TextChoices):
        PENDING = "pending"
        DISPATCHED = "dispatched"
        RUNNING = "running"
        SUCCEEDED = "succeeded"
        FAILED = "failed"
        CANCELLED = "cancelled"

    FINAL = (State.SUCCEEDED, State.FAILED, State.CANCELLED)

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    tenant = models.ForeignKey("registry.Tenant", on_delete=models.PROTECT, db_index=False)
    state = models.CharField(max_length=10, choices=State, default=State.PENDING)
    skills = JSONText(default=list)
    input = JSONText(null=True)
    result = JSONText(null=True)
    error = JSONText(null=True)
    agent_name = models.CharField(max_length=200, blank=True)
    attempt = models.PositiveIntegerField(default=0)
    last_seq = models.PositiveIntegerField(default=0)

    entry = models.CharField(max_length=20, default="api", help_text="The door it came in by.")
    reply_to = JSONText(null=True, help_text="Where its result goes besides the tenant's endpoints.")
    trace_id = models.CharField(max_length=32)
    session_id = models.CharField(max_length=200, blank=True)
    user_id = models.CharField(max_length=200, blank=True)

    token_budget = models.PositiveIntegerField(default=48_000)
    tokens_used = models.PositiveIntegerField(default=0)

    created_at = models.DateTimeField(default=timezone.now)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return str(self.id)


class Event(models.Model):
    """One step in a task's life. `seq` counts from 1 with no gaps."""

    pk = models.CompositePrimaryKey("task", "seq")
    task = models.ForeignKey(Task, on_delete=models.CASCADE, related_name="events", db_index=False)
    seq = models.PositiveIntegerField()
    type = models.CharField(max_length=30)
    data = JSONText(null=True)
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"{self.task_id} #{self.seq} {self.type}"
