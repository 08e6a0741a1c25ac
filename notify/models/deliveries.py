from datetime import datetime

from django.db import models
from django.utils import timezone

from reach_core.fields import JSONText
from reach_core.ids import new_id


class Delivery(models.Model):
    """One message for one destination. Its id is the message's id on every attempt."""

    class State(models.TextChoices):
        PENDING = "pending"
        SENDING = "sending"
        DELIVERED = "delivered"
        FAILED = "failed"
        SKIPPED = "skipped"

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    tenant = models.ForeignKey("registry.Tenant", null=True, on_delete=models.CASCADE, db_index=False)
    # No constraint: an endpoint deleted at that very moment must not fail the transaction that ends a task.
    endpoint = models.ForeignKey(
        "Endpoint", null=True, on_delete=models.SET_NULL, related_name="deliveries", db_index=False, db_constraint=False
    )
    task = models.ForeignKey("dispatch.Task", null=True, on_delete=models.CASCADE, related_name="deliveries")
    channel = models.CharField(max_length=30, help_text="The adapter that carries it.")
    destination = JSONText(null=True, help_text="Where it goes, if not to an endpoint.")
    type = models.CharField(max_length=30)
    seq = models.PositiveIntegerField(default=0, help_text="The number of the task's event.")
    data = JSONText(null=True, help_text="Empty for a final result, which is read from the task.")

    state = models.CharField(max_length=10, choices=State, default=State.PENDING)
    attempt_count = models.PositiveIntegerField(default=0)
    failures = models.PositiveIntegerField(default=0, help_text="Since it was created or last replayed.")
    last_error = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True)

    lane = models.CharField(max_length=80, help_text="The queue that it waits in: one for each destination.")
    sequence = models.CharField(
        max_length=80, blank=True, help_text="Unfinished deliveries that share it are sent one by one, by `seq`."
    )
    due_at = models.DateTimeField(
        null=True, help_text="The next attempt or, during one, when its claim runs out. Empty if it is not its turn."
    )

    class Meta:
        verbose_name_plural = "deliveries"
        indexes = [
            # These two hold unfinished rows only, so the history does not slow the queue.
            models.Index(fields=["lane", "due_at"], condition=models.Q(due_at__isnull=False), name="delivery_queue"),
            models.Index(
                fields=["sequence", "seq"], condition=models.Q(finished_at__isnull=True), name="delivery_sequence"
            ),
            models.Index(fields=["tenant", "id"], name="delivery_by_tenant"),
            models.Index(fields=["endpoint", "id"], name="delivery_by_endpoint"),
            models.Index(fields=["state", "id"], name="delivery_by_state"),
        ]

    def __str__(self) -> str:
        return str(self.id)

    @property
    def next_attempt_at(self) -> datetime | None:
        return self.due_at if self.state == self.State.PENDING else None


class DeliveryAttempt(models.Model):
    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    delivery = models.ForeignKey(Delivery, on_delete=models.CASCADE, related_name="attempts")
    number = models.PositiveIntegerField()
    started_at = models.DateTimeField()
    duration_ms = models.PositiveIntegerField(null=True)
    status = models.PositiveIntegerField(null=True, help_text="The receiver's HTTP status.")
    error = models.TextField(blank=True, help_text="Empty if it succeeded.")
    response = models.TextField(blank=True, help_text="The start of the receiver's answer.")

    class Meta:
        ordering = ["number"]

    def __str__(self) -> str:
        return f"{self.delivery_id} attempt {self.number}"
