"""Each destination has a lane of its own, so a backlog in one is never in the way of another."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from django.conf import settings
from django.db import connection

from notify import adapters
from notify.models import Delivery

_TABLE = Delivery._meta.db_table
_QUEUED = f"FROM {_TABLE} WHERE due_at IS NOT NULL"
# Hops through the index from lane to lane, so the cost does not depend on how long the lanes are.
_HEADS = f"""
    WITH RECURSIVE lanes(name) AS (
        SELECT (SELECT lane {_QUEUED} ORDER BY lane LIMIT 1)
        UNION ALL
        SELECT (SELECT lane {_QUEUED} AND lane > name ORDER BY lane LIMIT 1) FROM lanes WHERE name IS NOT NULL
    )
    SELECT id, lane, channel, tenant_id, due_at FROM {_TABLE}
    WHERE id IN (SELECT (SELECT id {_QUEUED} AND lane = name ORDER BY due_at LIMIT 1) FROM lanes)
"""
_DUE = f"SELECT * FROM (SELECT id, sequence {_QUEUED} AND lane = %s AND due_at <= %s ORDER BY due_at LIMIT %s) AS due"
_LANES_PER_CLAIM = 200
_TENANT_SHARE = 0.4


def heads() -> list[Delivery]:
    """The earliest delivery of every lane."""
    return list(Delivery.objects.raw(_HEADS))


def due(room: dict[str, int], now: datetime) -> list[Delivery]:
    """Up to so many due deliveries from each lane."""
    moment = connection.ops.adapt_datetimefield_value(now)
    parameters = [value for lane, count in room.items() for value in (lane, moment, count)]
    return list(Delivery.objects.raw(" UNION ALL ".join([_DUE] * len(room)), parameters))


@dataclass
class Load:
    """The attempts that this worker has in flight."""

    lanes: Counter[str] = field(default_factory=Counter)
    tenants: Counter[int | None] = field(default_factory=Counter)

    def change(self, delivery: Delivery, by: int) -> None:
        self.lanes[delivery.lane] += by
        self.tenants[delivery.tenant_id] += by
        if not self.lanes[delivery.lane]:
            del self.lanes[delivery.lane]

    def share_out(self, waiting: Iterable[Delivery]) -> dict[str, int]:
        """How many more each of these heads' lanes may start. An idle lane gets one however busy the rest are."""
        limit = settings.REACH_DELIVERIES_IN_FLIGHT
        free = limit - self.tenants.total()
        taken = self.tenants.copy()
        room: dict[str, int] = {}
        for head in sorted(waiting, key=lambda head: (self.tenants[head.tenant_id], head.due_at)):
            busy = self.lanes[head.lane]
            tenant_free = int(limit * _TENANT_SHARE) - taken[head.tenant_id]
            count = max(min(adapters.named(head.channel).in_flight - busy, tenant_free, free), 0 if busy else 1)
            if count:
                room[head.lane] = count
                free -= count
                taken[head.tenant_id] += count
                if len(room) == _LANES_PER_CLAIM:
                    break
        return room
