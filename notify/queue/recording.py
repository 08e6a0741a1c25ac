"""Record attempts, and decide what follows each: nothing, a retry, or a disabled endpoint."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Value
from django.db.models.functions import Coalesce
from django.utils import timezone

from notify.adapters.base import Outcome
from notify.models import Delivery, DeliveryAttempt, Endpoint
from notify.queue import turns
from notify.signals import deliveries_ended
from reach_core import backoff, rows
from registry import cache

State = Delivery.State
_FIELDS = ("state", "failures", "due_at", "last_error", "finished_at")
_LONGEST_RETRY_AFTER = 86400


@dataclass(slots=True)
class Report:
    delivery: Delivery  # As it was claimed.
    outcome: Outcome
    started_at: datetime
    duration_ms: int


def record(reports: list[Report]) -> list[None]:
    turns.take_turn()
    now = timezone.now()
    stored = Delivery.objects.defer("data", "destination").in_bulk([report.delivery.pk for report in reports])
    # A report that comes after the claim was given to another worker counts for nothing.
    current = [
        (delivery, report)
        for report in reports
        if (delivery := stored.get(report.delivery.pk))
        and (delivery.state, delivery.attempt_count) == (State.SENDING, report.delivery.attempt_count)
    ]
    for delivery, report in current:
        _apply(delivery, report.outcome, now)
    rows.update([delivery for delivery, _ in current], _FIELDS)
    rows.insert([_attempt(report) for _, report in current])
    for sequence in {delivery.sequence for delivery, _ in current} - {""}:
        turns.advance(sequence, now)
    _judge_endpoints([(delivery, report.outcome) for delivery, report in current], now)
    deliveries_ended.send(Delivery, deliveries=[delivery for delivery, _ in current if delivery.finished_at])
    return [None] * len(reports)


def _apply(delivery: Delivery, outcome: Outcome, now: datetime) -> None:
    schedule = settings.REACH_DELIVERY_RETRY_S
    delivery.last_error = outcome.error
    delivery.failures += bool(outcome.error)
    if outcome.error and not (outcome.permanent or outcome.gone) and delivery.failures <= len(schedule):
        wait = max(backoff.jittered(schedule[delivery.failures - 1]), min(outcome.pause or 0, _LONGEST_RETRY_AFTER))
        delivery.state, delivery.due_at = State.PENDING, now + timedelta(seconds=wait)
    else:
        delivery.state = State.FAILED if outcome.error else State.DELIVERED
        delivery.due_at, delivery.finished_at = None, now


def _attempt(report: Report) -> DeliveryAttempt:
    return DeliveryAttempt(
        delivery_id=report.delivery.pk,
        number=report.delivery.attempt_count,
        started_at=report.started_at,
        duration_ms=report.duration_ms,
        status=report.outcome.status,
        error=report.outcome.error,
        response=report.outcome.response,
    )


def _judge_endpoints(results: list[tuple[Delivery, Outcome]], now: datetime) -> None:
    results = [(delivery, outcome) for delivery, outcome in results if delivery.endpoint_id]
    working = {delivery.endpoint_id or 0 for delivery, outcome in results if not outcome.error}
    if working:
        Endpoint.objects.filter(pk__in=working, failing_since__isnull=False).update(failing_since=None, last_error="")
    failing = {delivery.endpoint_id or 0: outcome.error for delivery, outcome in results if outcome.error}
    for pk, error in failing.items():
        if pk not in working:
            Endpoint.objects.filter(pk=pk).update(failing_since=Coalesce("failing_since", Value(now)), last_error=error)
    long_ago = now - timedelta(seconds=settings.REACH_ENDPOINT_DISABLE_AFTER_S)
    for delivery, outcome in results:
        if outcome.gone:
            _disable(delivery, f"The receiver said that it is gone. {outcome.error}")
        # Only when a delivery has used up its retries: two blips with idle days between are no outage.
        elif delivery.state == State.FAILED and not outcome.permanent:
            reason = f"Every attempt has failed since before {long_ago:%Y-%m-%d %H:%M} UTC. {outcome.error}"
            _disable(delivery, reason, failing_since__lte=long_ago)


def _disable(delivery: Delivery, reason: str, **only_if: datetime) -> None:
    endpoint = Endpoint.objects.filter(pk=delivery.endpoint_id or 0, enabled=True, **only_if)
    if endpoint.update(enabled=False, disabled_reason=reason):
        cache.changed(Endpoint)
