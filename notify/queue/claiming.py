"""Take due deliveries. A claim lasts longer than an attempt may, so no two sends of one message overlap."""

import time
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.utils import timezone

from dispatch.models import Task
from notify import adapters, messages
from notify.adapters.base import Message
from notify.models import Delivery, DeliveryAttempt, Endpoint
from notify.queue import lanes, turns
from reach_core import db, rows

State = Delivery.State
_FIELDS = ("state", "attempt_count", "due_at", "last_error", "finished_at")
_UNRECORDED = "The worker stopped before it recorded the outcome."


@dataclass(slots=True)
class Claim:
    delivery: Delivery
    message: Message
    to: Any  # An Endpoint, or the delivery's own destination.
    deadline: float  # By the monotonic clock.


def _claim_length() -> timedelta:
    # The extra third is for recording the outcome.
    return timedelta(seconds=settings.REACH_DELIVERY_TIMEOUT_S * 4 / 3)


def claim(room: dict[str, int]) -> list[Claim]:
    """Claim up to so many deliveries from each lane."""
    deliveries, endpoints, deadline = db.committed(_claim, room)
    tasks = Task.objects.defer("checkpoint").in_bulk({delivery.task_id for delivery in deliveries} - {None})
    return [
        Claim(
            delivery,
            messages.of_delivery(delivery, tasks.get(delivery.task_id)),
            endpoints[delivery.endpoint_id] if delivery.endpoint_id else delivery.destination,
            deadline,
        )
        for delivery in deliveries
    ]


def _claim(room: dict[str, int]) -> tuple[list[Delivery], dict[int, Endpoint], float]:
    turns.take_turn()
    deadline, now = time.monotonic() + settings.REACH_DELIVERY_TIMEOUT_S, timezone.now()
    chosen = Delivery.objects.filter(pk__in=_in_turn(lanes.due(room, now), now)).order_by("pk")
    deliveries = [delivery for delivery in chosen if delivery.due_at and delivery.due_at <= now]
    endpoints = Endpoint.objects.in_bulk({delivery.endpoint_id for delivery in deliveries} - {None})
    rows.insert([_abandoned(delivery) for delivery in deliveries if delivery.state == State.SENDING])
    for delivery in deliveries:
        if obstacle := _obstacle(delivery, endpoints.get(delivery.endpoint_id or 0)):
            delivery.state, delivery.last_error = obstacle
            delivery.due_at, delivery.finished_at = None, now
        else:
            delivery.state, delivery.due_at = State.SENDING, now + _claim_length()
            delivery.attempt_count += 1
    rows.update(deliveries, _FIELDS)
    for sequence in {delivery.sequence for delivery in deliveries if delivery.finished_at} - {""}:
        turns.advance(sequence, now)
    return [delivery for delivery in deliveries if delivery.state == State.SENDING], endpoints, deadline


def _in_turn(due: list[Delivery], now: datetime) -> set[Any]:
    """The ids that may be sent. Those behind another in their sequence leave the queue until it has finished."""
    ids = {delivery.pk for delivery in due if not delivery.sequence}
    if sequences := {delivery.sequence for delivery in due} - {""}:
        ids |= {head.pk for sequence in sequences if (head := turns.advance(sequence, now))}
        Delivery.objects.filter(pk__in={delivery.pk for delivery in due} - ids).update(due_at=None)
    return ids


def _obstacle(delivery: Delivery, endpoint: Endpoint | None) -> tuple[State, str] | None:
    if endpoint is None:
        return (State.SKIPPED, "The endpoint was deleted.") if adapters.for_endpoint(delivery.channel) else None
    return None if endpoint.enabled else (State.FAILED, "The endpoint is disabled. Enable it, then replay this.")


def _abandoned(delivery: Delivery) -> DeliveryAttempt:
    assert delivery.due_at is not None
    started_at = delivery.due_at - _claim_length()
    return DeliveryAttempt(delivery=delivery, number=delivery.attempt_count, started_at=started_at, error=_UNRECORDED)
