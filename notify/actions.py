"""What tenants and operators do with endpoints and deliveries, through the API, the admin or the portal."""

from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from notify import adapters, event_types, outbox
from notify.models import CallbackSecret, Delivery, Endpoint
from notify.queue import sending, turns
from reach_core import signing
from reach_core.errors import Conflict
from reach_core.ids import first_id_at
from registry import audit
from registry.models import Tenant

OVERLAP_SECONDS = 86400
_REPLAY_BATCH = 1000


@transaction.atomic
def save_endpoint(endpoint: Endpoint) -> Endpoint:
    """Check a new or changed endpoint and save it. Raises ValidationError."""
    endpoint.full_clean()
    endpoint.save()
    return endpoint


def create_endpoint(tenant: Tenant | None, **fields: Any) -> Endpoint:
    return save_endpoint(Endpoint(tenant=tenant, **fields))


@transaction.atomic
def set_enabled(endpoint: Endpoint, enabled: bool) -> None:
    endpoint.enabled = enabled
    endpoint.save(update_fields=["enabled", "disabled_reason", "failing_since"])


@transaction.atomic
def rotate_secret(signer: Endpoint | CallbackSecret, overlap_seconds: float = OVERLAP_SECONDS) -> str:
    """Return the new secret. Messages carry the old one's signature too until the overlap ends."""
    if isinstance(signer, Endpoint) and not signer.adapter.signs:
        raise Conflict("This endpoint's secret comes from its platform. Change it there, then save it here.")
    signer.previous_secret = type(signer).objects.select_for_update().get(pk=signer.pk).secret
    signer.previous_secret_expires_at = timezone.now() + timedelta(seconds=overlap_seconds)
    signer.secret = secret = signing.new_secret()
    signer.save(update_fields=["secret", "previous_secret", "previous_secret_expires_at"])
    audit.record("rotated", signer)
    return secret


def callback_secret(tenant: Tenant) -> CallbackSecret:
    return CallbackSecret.of(tenant.pk)


@transaction.atomic
def send_test(endpoint: Endpoint) -> Delivery:
    """Queue a test message. It is signed, sent, retried and recorded as any other is."""
    _require_enabled(endpoint)
    delivery = outbox.to_endpoint(endpoint, type=event_types.TEST, data={"endpoint": endpoint.name})
    outbox.add([delivery])
    return delivery


@transaction.atomic
def replay(delivery: Delivery) -> Delivery:
    """Send it again now, under the same id and with a fresh run of retries."""
    turns.take_turn()
    delivery.refresh_from_db()
    if delivery.state == Delivery.State.SENDING:
        raise Conflict("This delivery is being sent right now.")
    if delivery.type in event_types.INTERMEDIATE:
        raise Conflict("Only results and notices are replayed: progress would arrive out of order.")
    if adapters.for_endpoint(delivery.channel):
        if not (endpoint := Endpoint.objects.filter(pk=delivery.endpoint_id or 0).first()):
            raise Conflict("This delivery's endpoint has been deleted.")
        _require_enabled(endpoint)
    _requeue(Delivery.objects.filter(pk=delivery.pk))
    audit.record("replayed", delivery)
    delivery.refresh_from_db()
    return delivery


def replay_since(owner: Endpoint | Tenant, since: datetime) -> int:
    """Replay what has failed, or is waiting for a retry, of an endpoint or a whole tenant. Return how many."""
    if isinstance(owner, Endpoint):
        _require_enabled(owner)
        owned = Delivery.objects.filter(endpoint=owner)
    else:
        owned = Delivery.objects.filter(tenant=owner).exclude(endpoint__enabled=False)
    wanted = (
        owned.filter(state__in=[Delivery.State.FAILED, Delivery.State.PENDING])
        .exclude(state=Delivery.State.PENDING, failures=0)
        .exclude(type__in=event_types.INTERMEDIATE)
    )
    count = 0
    later = wanted.filter(pk__gte=first_id_at(max(since, datetime.fromtimestamp(0, since.tzinfo))))
    while ids := list(later.order_by("pk").values_list("pk", flat=True)[:_REPLAY_BATCH]):
        with transaction.atomic():
            turns.take_turn()
            count += _requeue(wanted.filter(pk__in=ids))
        later = wanted.filter(pk__gt=ids[-1])
    with transaction.atomic():
        audit.record("replayed", owner, since=since.isoformat(), deliveries=count)
    return count


def _requeue(deliveries: QuerySet[Delivery]) -> int:
    sending.deliver.wake()
    return deliveries.update(state=Delivery.State.PENDING, failures=0, due_at=timezone.now(), finished_at=None)


def _require_enabled(endpoint: Endpoint) -> None:
    if not endpoint.enabled:
        raise Conflict(f"The endpoint `{endpoint.name}` is disabled. Enable it first.", code="endpoint_disabled")
