"""Breakers as operators see them. admission.lua opens and closes them."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime

from reach_core import jsonio, redis

_OPEN = "reach:breakers"
_FORGOTTEN_AFTER = 3600  # An unused breaker's state expires, which closes it.


@dataclass(frozen=True)
class OpenBreaker:
    tool_id: int
    tenant_id: int | None  # None if it is open for every tenant.
    opened_at: datetime
    probe_at: datetime
    reason: str  # "failures" or "slow"


def open_breakers(tool_id: int | None = None) -> list[OpenBreaker]:
    found = []
    for scope, stored in redis.sync_client().hgetall(_OPEN).items():
        opened, until, reason = jsonio.loads(stored)
        tool, *tenant = map(int, scope.split(b":"))  # type: ignore[arg-type]
        if until + _FORGOTTEN_AFTER < time.time():
            redis.sync_client().hdel(_OPEN, scope)
        elif tool_id in (None, tool):
            moments = [datetime.fromtimestamp(moment, UTC) for moment in (opened, until)]
            found.append(OpenBreaker(tool, tenant[0] if tenant else None, moments[0], moments[1], reason))
    return sorted(found, key=lambda breaker: breaker.opened_at)


def reset(tool_id: int) -> None:
    """Close the tool's breakers, for every tenant."""
    scopes = {str(tool_id)} | {f"{tool_id}:{b.tenant_id}" for b in open_breakers(tool_id) if b.tenant_id}
    with redis.sync_client().pipeline() as pipeline:
        pipeline.delete(*[f"reach:health:{scope}" for scope in scopes])
        pipeline.hdel(_OPEN, *scopes)
        pipeline.execute()
