"""Bring the alert rows in line with the conditions. Any number of workers may do so at once."""

from datetime import datetime

from django.db import IntegrityError, transaction
from django.utils import timezone

from notify import event_types, outbox
from notify.alerts.conditions import CONDITIONS
from notify.models import Alert
from reach_core import db
from reach_core.jobs import job


@job(every=5)
async def watch() -> None:
    await db.run(reconcile, timezone.now())


def reconcile(now: datetime) -> None:
    firing = {(alert.kind, alert.subject): alert for alert in Alert.objects.filter(resolved_at=None)}
    holding = {(alert.kind, alert.subject): alert for condition in CONDITIONS for alert in condition(now, firing)}
    for key, alert in holding.items():
        if key not in firing:
            _fire(alert, now)
    for key, alert in firing.items():
        if key not in holding:
            _resolve(alert, now)


def _fire(alert: Alert, seen_at: datetime) -> None:
    alert.fired_at = seen_at
    try:
        with transaction.atomic():
            # Another worker has looked since, and found that it was over.
            if not Alert.objects.filter(kind=alert.kind, subject=alert.subject, resolved_at__gte=seen_at).exists():
                alert.save()
                _announce(event_types.ALERT_FIRED, alert)
    except IntegrityError:
        return  # Another worker has fired it.


@transaction.atomic
def _resolve(alert: Alert, seen_at: datetime) -> None:
    alert.resolved_at = seen_at
    if Alert.objects.filter(pk=alert.pk, resolved_at=None).update(resolved_at=seen_at):
        _announce(event_types.ALERT_RESOLVED, alert)


def _announce(type: str, alert: Alert) -> None:
    data = {name: getattr(alert, name) for name in ("id", "kind", "summary", "link", "fired_at", "resolved_at")}
    data["tenant"] = alert.tenant.name if alert.tenant else None
    outbox.announce(type, data, alert.tenant_id, about=f"alert:{alert.pk}", seq=event_types.ALERTS.index(type))
