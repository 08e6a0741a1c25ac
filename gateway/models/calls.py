from typing import Any

from django.db import models
from django.db.models import Q
from django.utils import timezone

from reach_core.fields import JSONText
from reach_core.ids import new_id

# History outlives what it mentions, and is written without waiting for it.
LOOSE: dict = {"on_delete": models.DO_NOTHING, "db_constraint": False, "db_index": False, "related_name": "+"}


class Call(models.Model):
    """One tool call, refused or not. For a write, the row is also the journal entry."""

    class Status(models.TextChoices):
        OK = "ok", "OK"
        PENDING = "pending"
        AWAITING_APPROVAL = "awaiting_approval", "Awaiting approval"
        INVALID_ARGUMENTS = "invalid_arguments", "Invalid arguments"
        DENIED = "denied"
        UPSTREAM_ERROR = "upstream_error", "Upstream error"
        TIMEOUT = "timeout"
        OUTCOME_UNKNOWN = "outcome_unknown", "Outcome unknown"
        CIRCUIT_OPEN = "circuit_open", "Circuit open"
        UNAVAILABLE = "unavailable"
        RATE_LIMITED = "rate_limited", "Rate limited"
        QUOTA_EXCEEDED = "quota_exceeded", "Quota exceeded"
        BUDGET_EXCEEDED = "budget_exceeded", "Budget exceeded"

    OPEN = (Status.PENDING, Status.AWAITING_APPROVAL)
    FAILED = tuple(sorted({*Status} - {Status.OK, *OPEN}))

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    tenant = models.ForeignKey("registry.Tenant", **LOOSE)
    tool = models.ForeignKey("registry.Tool", null=True, **LOOSE)
    tool_name = models.CharField(max_length=200)
    agent = models.ForeignKey("registry.Agent", null=True, **LOOSE)
    agent_name = models.CharField(max_length=200, blank=True)
    task = models.ForeignKey("dispatch.Task", null=True, **LOOSE)
    attempt = models.PositiveIntegerField(default=0)
    entry = models.CharField(max_length=20, help_text="The door it came in by.")
    trace_id = models.CharField(max_length=32)
    session_id = models.CharField(max_length=200, blank=True)

    arguments = JSONText(null=True, help_text="As the agent gave them.")
    prepared = JSONText(null=True, help_text="After repairs and fixed arguments, if those changed anything.")
    select = JSONText(null=True)
    repairs = JSONText(default=list)

    status = models.CharField(max_length=20, choices=Status, default=Status.PENDING)
    data = JSONText(null=True)
    error = JSONText(null=True)
    warnings = JSONText(default=list)
    trimmed = JSONText(null=True)
    summary = JSONText(default=str)
    tokens = models.PositiveIntegerField(default=0)
    tokens_before = models.PositiveIntegerField(default=0)
    duration_ms = models.PositiveIntegerField(default=0)
    tries = models.PositiveSmallIntegerField(default=0)
    upstream_status = models.PositiveSmallIntegerField(null=True)
    cost_micros = models.BigIntegerField(default=0)

    write = models.BooleanField(default=False, help_text="Not safe to repeat.")
    journal_id = models.UUIDField(null=True, help_text="Shared by a task and an operator's retries of it.")
    journalled = models.BooleanField(default=False, help_text="A later attempt gets this result instead of a new one.")
    fingerprint = models.CharField(max_length=64, blank=True)
    idempotency_key = models.CharField(max_length=255, blank=True)
    replay_of = models.ForeignKey("self", null=True, **LOOSE)
    replayed_in = models.CharField(max_length=50, blank=True, help_text="The last attempt that was given this result.")

    background = models.BooleanField(default=False)
    running = models.BooleanField(default=False, help_text="A process has taken it, and may have sent it.")
    due_at = models.DateTimeField(
        null=True, help_text="While it is open: when to run it, when approval expires, or when to give it up as lost."
    )
    decided_by = models.CharField(max_length=200, blank=True)
    decided_at = models.DateTimeField(null=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        # Ids are ordered by time, so no index on `created_at` is needed: see `reach_core.ids.first_id_at`.
        indexes = [
            models.Index(fields=["tenant", "id"], name="call_by_tenant"),
            models.Index(fields=["tool", "id"], name="call_by_tool"),
            models.Index(fields=["status", "id"], name="call_by_status"),
            models.Index(fields=["trace_id"], name="call_by_trace"),
            models.Index(fields=["session_id", "id"], name="call_by_session"),
            models.Index(fields=["task", "id"], name="call_by_task", condition=Q(task__isnull=False)),
            models.Index(fields=["journal_id", "id"], name="call_journal", condition=Q(journal_id__isnull=False)),
            models.Index(fields=["replay_of"], name="call_replays", condition=Q(replay_of__isnull=False)),
            models.Index(fields=["due_at"], name="call_open", condition=Q(due_at__isnull=False)),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["tenant", "idempotency_key"], name="call_key_once", condition=Q(idempotency_key__gt="")
            )
        ]

    def __str__(self) -> str:
        return f"{self.tool_name} {self.id}"

    @property
    def final_arguments(self) -> Any:
        return self.arguments if self.prepared is None else self.prepared
