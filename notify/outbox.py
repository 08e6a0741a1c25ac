"""Add deliveries, inside the transaction that records what they announce."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

from django.utils import timezone

from dispatch.models import Event
from notify import adapters, event_types, lookups
from notify.adapters.base import ReplyAdapter
from notify.models import Delivery, Endpoint
from notify.queue import sending
from reach_core import rows


def add(deliveries: Sequence[Delivery]) -> None:
    if deliveries:
        rows.insert(deliveries)
        sending.deliver.wake()


def to_endpoint(endpoint: Endpoint, **fields: Any) -> Delivery:
    lane = _lane(endpoint.type, endpoint.tenant_id, endpoint.place)
    return Delivery(
        tenant_id=endpoint.tenant_id,
        endpoint_id=endpoint.pk,
        channel=endpoint.type,
        lane=lane,
        due_at=timezone.now(),
        **fields,
    )


def to_destination(adapter: ReplyAdapter, tenant_id: int, destination: Any, **fields: Any) -> Delivery:
    lane = _lane(adapter.name, tenant_id, adapter.place(destination))
    return Delivery(
        tenant_id=tenant_id, channel=adapter.name, destination=destination, lane=lane, due_at=timezone.now(), **fields
    )


def _lane(channel: str, tenant_id: int | None, place: str) -> str:
    digest = hashlib.blake2b(place.encode(errors="replace"), digest_size=8).hexdigest()
    return f"{channel}:{tenant_id or 0}:{digest}"


def announce(type: str, data: dict[str, Any], tenant_id: int | None, about: str = "", seq: int = 0) -> None:
    """Send something that is not a task's event to the tenant's and the operator's endpoints that want it.

    Messages `about` the same thing arrive in the order of `seq`.
    """
    add(
        [
            to_endpoint(endpoint, type=type, data=data, seq=seq, sequence=about and f"{about}:{endpoint.pk}")
            for endpoint in _hearing(lookups.endpoints_by_tenant(), tenant_id)
            if type in endpoint.subscribed
        ]
    )


def add_events(events: Sequence[Event]) -> None:
    by_tenant = lookups.endpoints_by_tenant()
    deliveries: list[Delivery] = []
    for event in events:
        if by_tenant:
            deliveries += _for_endpoints(event, _hearing(by_tenant, event.task.tenant_id))
        if event.task.reply_to:
            deliveries += _for_replies(event)
    add(deliveries)


def _hearing(by_tenant: dict[int | None, list[Endpoint]], tenant_id: int | None) -> list[Endpoint]:
    return [endpoint for owner in {tenant_id, None} for endpoint in by_tenant.get(owner, ())]


def _for_endpoints(event: Event, endpoints: list[Endpoint]) -> Iterator[Delivery]:
    for endpoint in endpoints:
        if event.type not in endpoint.subscribed or (event.task.parent_id and not endpoint.sub_tasks):
            continue
        if endpoint.enabled or event.type in event_types.RESULTS:
            in_order = not endpoint.subscribed.isdisjoint(event_types.INTERMEDIATE)
            yield to_endpoint(endpoint, **_carrying(event, str(endpoint.pk) if in_order else ""))


def _for_replies(event: Event) -> Iterator[Delivery]:
    for name, destination in (event.task.reply_to or {}).items():
        if (adapter := adapters.for_reply(name)) and event.type in (wanted := adapter.events(destination)):
            in_order = any(type in event_types.INTERMEDIATE for type in wanted)
            yield to_destination(
                adapter, event.task.tenant_id, destination, **_carrying(event, name if in_order else "")
            )


def _carrying(event: Event, ordered_for: str) -> dict[str, Any]:
    return {
        "task_id": event.task_id,
        "type": event.type,
        "seq": event.seq,
        "data": None if event.type in event_types.RESULTS else event.data,
        "sequence": ordered_for and f"{event.task_id.hex}:{ordered_for}",
        "created_at": event.created_at,
    }
