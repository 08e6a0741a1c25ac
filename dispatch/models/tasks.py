from uuid import UUID

from django.db import models
from django.utils import timezone

from dispatch.models.indexes import OnlyByFirstField
from reach_core.fields import JSONText
from reach_core.ids import new_id


def _where_set(*fields: str, name: str) -> models.Index:
    """An index of only the rows where the first field is set. Both databases use it for any comparison."""
    return models.Index(fields=fields, condition=models.Q(**{f"{fields[0]}__isnull": False}), name=name)


class Task(models.Model):
    """Written only by `dispatch.ledger`, except for the tokens and tools that `dispatch.budgets` counts."""

    class State(models.TextChoices):
        PENDING = "pending"
        DISPATCHED = "dispatched"
        RUNNING = "running"
        SUCCEEDED = "succeeded"
        FAILED = "failed"
        CANCELLED = "cancelled"

    class Priority(models.TextChoices):
        HIGH = "high"
        NORMAL = "normal"
        LOW = "low"

    FINAL = (State.SUCCEEDED, State.FAILED, State.CANCELLED)

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    tenant = models.ForeignKey("registry.Tenant", on_delete=models.PROTECT, db_index=False)
    state = models.CharField(max_length=10, choices=State, default=State.PENDING.value)
    priority = models.CharField(max_length=10, choices=Priority, default=Priority.NORMAL.value)
    skills = JSONText(default=list)
    input = JSONText(null=True)
    result = JSONText(null=True)
    error = JSONText(null=True)
    progress = JSONText(null=True, help_text="The last progress message.")
    checkpoint = JSONText(null=True)

    entry = models.CharField(max_length=20, default="api", help_text="The door it came in by.")
    reply_to = JSONText(null=True, help_text="Where its result goes besides the tenant's endpoints.")
    trace_id = models.CharField(max_length=32)
    session_id = models.CharField(max_length=200, blank=True)
    user_id = models.CharField(max_length=200, blank=True)
    idempotency_key = models.CharField(max_length=32, null=True, editable=False)  # noqa: DJ001
    fingerprint = models.CharField(max_length=32, blank=True, editable=False)
    retry_of = models.UUIDField(null=True, help_text="The first task in a line of operators' retries.")

    parent = models.ForeignKey(
        "self", null=True, on_delete=models.DO_NOTHING, db_constraint=False, db_index=False, related_name="subtasks"
    )
    depth = models.PositiveIntegerField(default=0)
    has_subtasks = models.BooleanField(default=False)
    open_subtasks = models.PositiveIntegerField(default=0)

    # Set only while it waits to be routed, and only while it holds a slot. Their indexes stay small.
    lane = models.BigIntegerField(null=True, editable=False)
    instance = models.ForeignKey(
        "dispatch.Instance",
        null=True,
        on_delete=models.DO_NOTHING,
        db_constraint=False,
        db_index=False,
        related_name="tasks",
    )
    agent_name = models.CharField(max_length=200, blank=True)
    instance_name = models.CharField(max_length=200, blank=True)
    routing = JSONText(null=True, help_text="Why it went where it did.")

    attempt = models.PositiveIntegerField(default=0)
    max_attempts = models.PositiveIntegerField(default=3)
    last_seq = models.PositiveIntegerField(default=0)
    last_report = models.PositiveIntegerField(default=0, editable=False)
    streaming = models.BooleanField(default=False, editable=False)
    accepted = models.BooleanField(default=False, editable=False, help_text="Its HTTP agent will report later.")
    unconfirmed = JSONText(null=True, editable=False, help_text="The claim, until something shows its reply arrived.")
    spare_attempt = models.PositiveIntegerField(default=0, editable=False, help_text="Its latest spare lease's number.")

    token_budget = models.PositiveIntegerField(default=48_000)
    tokens_used = models.PositiveIntegerField(default=0)
    tools = JSONText(null=True, help_text="The names of the tools that it has called.")

    created_at = models.DateTimeField(default=timezone.now)
    dispatched_at = models.DateTimeField(null=True)
    started_at = models.DateTimeField(null=True, help_text="When its latest attempt began.")
    finished_at = models.DateTimeField(null=True)
    deadline = models.DateTimeField(null=True)
    due_at = models.DateTimeField(
        null=True, editable=False, help_text="The earlier of its deadline and its present state's timer."
    )

    above: "Task | None" = None  # The parent's budget, once `dispatch.lineage` has read it.

    class Meta:
        indexes = [
            OnlyByFirstField(fields=["tenant", "id"], name="task_by_tenant"),
            OnlyByFirstField(fields=["state", "id"], name="task_by_state"),
            _where_set("lane", "id", name="task_queued"),
            _where_set("instance", name="task_held"),
            _where_set("due_at", name="task_due"),
            _where_set("parent", name="task_by_parent"),
            _where_set("finished_at", name="task_by_end"),
            models.Index(fields=["trace_id"], name="task_by_trace"),
            models.Index(fields=["session_id", "id"], condition=models.Q(session_id__gt=""), name="task_by_session"),
            models.Index(fields=["user_id", "id"], condition=models.Q(user_id__gt=""), name="task_by_user"),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["idempotency_key"], condition=models.Q(idempotency_key__isnull=False), name="task_once"
            )
        ]

    def __str__(self) -> str:
        return str(self.id)

    @property
    def ended(self) -> bool:
        return self.state in self.FINAL

    @property
    def tokens_left(self) -> int:
        own = max(0, self.token_budget - self.tokens_used)
        return min(own, self.above.tokens_left) if self.above else own

    @property
    def journal_id(self) -> UUID:
        """What its writes are journalled under, so that an operator's retry does not repeat them."""
        return self.retry_of or self.id


class Event(models.Model):
    """One step in a task's life. `seq` counts from 1 with no gaps."""

    TYPES = (
        "task.created",
        "task.dispatched",
        "task.started",
        "task.progress",
        "task.output",
        "task.requeued",
        "task.succeeded",
        "task.failed",
        "task.cancelled",
    )
    FINAL = TYPES[-3:]

    pk = models.CompositePrimaryKey("task", "seq")
    task = models.ForeignKey(Task, on_delete=models.CASCADE, related_name="events", db_index=False, db_constraint=False)
    seq = models.PositiveIntegerField()
    type = models.CharField(max_length=30)
    data = JSONText(null=True)
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"{self.task_id} #{self.seq} {self.type}"


class Attempt(models.Model):
    """An attempt that has ended. The one in progress is described by the task's own fields."""

    pk = models.CompositePrimaryKey("task", "number")
    task = models.ForeignKey(
        Task, on_delete=models.CASCADE, related_name="attempts", db_index=False, db_constraint=False
    )
    number = models.PositiveIntegerField()
    agent_name = models.CharField(max_length=200)
    instance_name = models.CharField(max_length=200)
    outcome = models.CharField(max_length=10, help_text="succeeded, failed, cancelled or requeued")
    stopped = models.BooleanField(default=False, help_text="The server ended it, not the agent.")
    error = JSONText(null=True)
    started_at = models.DateTimeField()
    finished_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"{self.task_id} attempt {self.number}"

    def stop_notice(self) -> dict[str, object]:
        """What a heartbeat tells the instance that was running it."""
        reason = "cancelled" if self.outcome == Task.State.CANCELLED else "lease_lost"
        return {"id": str(self.task_id), "attempt": self.number, "reason": reason}
