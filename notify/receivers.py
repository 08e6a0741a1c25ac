"""What the apps below announce. Each receiver runs inside the announcer's transaction."""

from typing import Any

from django.dispatch import receiver

from dispatch import signals
from dispatch.models import Event
from gateway.credentials.signals import needs_reconnecting
from notify import event_types, inboxes, outbox
from notify.adapters import webhook
from registry.models import Credential

signals.callback_checks.append(webhook.stored_callback)


@receiver(signals.events_recorded)
def _events_recorded(events: list[Event], **unused: Any) -> None:
    outbox.add_events(events)
    inboxes.add_results(events)


@receiver(needs_reconnecting)
def _needs_reconnecting(credential: Credential, tenant_id: int | None, reason: str, **unused: Any) -> None:
    outbox.announce(event_types.NEEDS_RECONNECTING, {"name": credential.name, "reason": reason}, tenant_id)
