"""Cost quotas. They are kept in the database, because spent money must outlast Redis."""

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

from django.utils import timezone

from gateway.models import Spend
from gateway.outcomes import CallFailed, Status
from reach_core import rows, runtime
from reach_core.batching import WriteBehind, shared_commits
from reach_core.errors import STORE_DOWN
from registry.models import Tenant, Tool, ToolLimit

_MICROS = 1_000_000
_ADVANCE_SECONDS, _BUSY_CALLS, _MOST_AHEAD = 1, 4, 200


@dataclass(frozen=True, slots=True)
class Charge:
    tenant_id: int
    tool_id: int
    month: date
    micros: int
    tenant_quota: Decimal | None = None
    tool_quota: Decimal | None = None

    @property
    def is_limited(self) -> bool:
        return self.tenant_quota is not None or self.tool_quota is not None

    def totals(self) -> list[Spend]:
        month, tenant_id = self.month, self.tenant_id
        return [
            Spend(id=f"{month}:{tenant_id}:{tool_id or 0}", tenant_id=tenant_id, tool_id=tool_id, month=month)
            for tool_id in (None, self.tool_id)
        ]


@dataclass(slots=True)
class _Advance:
    """A busy tool's next calls are paid for ahead, so that none waits for a commit. The rest is given back."""

    calls: int = 0  # In this second.
    calls_before: int = 0
    paid: int = 0
    asking: asyncio.Task[None] | None = None

    @property
    def wanted(self) -> int:
        rate = max(self.calls, self.calls_before)
        return min(rate, _MOST_AHEAD) if rate >= _BUSY_CALLS else 0


_advances: dict[Charge, _Advance] = {}


def this_month() -> date:
    return timezone.now().date().replace(day=1)


def spent_this_month() -> dict[tuple[int, int | None], Decimal]:
    """(tenant, tool) -> cost, where a tool of None is the tenant's total."""
    found = Spend.objects.filter(month=this_month()).values_list("tenant", "tool", "micros")
    return {(tenant, tool): Decimal(micros) / _MICROS for tenant, tool, micros in found}


async def reserve(tool: Tool, tenant: Tenant, share: ToolLimit | None) -> Charge | None:
    """Under a quota, the cost is committed before the call goes out. `settle` must follow."""
    if not tool.cost:
        return None
    quotas = tenant.cost_per_month, share.cost_per_month if share else None
    charge = Charge(tenant.pk, tool.pk, this_month(), int(tool.cost * _MICROS), *quotas)
    if not charge.is_limited:
        return charge
    advance = _advances.get(charge)
    if advance is None:
        advance = _advances[charge] = _Advance()
        runtime.spawn(_return_advance(charge, advance))
    advance.calls += 1
    if 2 * advance.paid < advance.wanted and not advance.asking:
        asked = _reservations.submit((charge, advance.wanted - advance.paid))
        advance.asking = runtime.spawn(_top_up(advance, asked))
    if advance.paid:
        advance.paid -= 1
    else:
        await _reservations.submit((charge, 0))
    return charge


async def _top_up(advance: _Advance, asked: asyncio.Future[int]) -> None:
    try:
        with contextlib.suppress(*STORE_DOWN):  # The calls that must pay for themselves report it.
            granted = await asked
            advance.paid += granted
    finally:
        advance.asking = None


async def _return_advance(charge: Charge, advance: _Advance) -> None:
    try:
        await asyncio.sleep(_ADVANCE_SECONDS)
        while advance.calls >= max(_BUSY_CALLS, advance.paid // 2) and not runtime.stopping.is_set():
            advance.calls_before, advance.calls = advance.calls, 0
            await asyncio.sleep(_ADVANCE_SECONDS)
    finally:
        del _advances[charge]
    if advance.asking:
        await asyncio.wait([advance.asking])
    if advance.paid:
        _adjust(charge, -advance.paid)


def settle(charge: Charge, *, sent: bool) -> None:
    """Give back the reservation of a call that never left, or record the cost of one that needed none."""
    if sent != charge.is_limited:
        _adjust(charge, 1 if sent else -1)


def _adjust(charge: Charge, calls: int) -> None:
    _later.post((Charge(charge.tenant_id, charge.tool_id, charge.month, charge.micros * calls), 0))


def _apply(charges: list[tuple[Charge, int]]) -> Sequence[int | CallFailed]:
    wanted = {charge: charge.totals() for charge in {charge for charge, _ in charges}}
    totals = rows.locked([total for pair in wanted.values() for total in pair])
    outcomes = [_add(charge, ahead, *[totals[total.pk] for total in wanted[charge]]) for charge, ahead in charges]
    rows.update(list(totals.values()), ["micros"])
    return outcomes


def _add(charge: Charge, ahead: int, tenant_total: Spend, tool_total: Spend) -> int | CallFailed:
    """Charge for one call or, if `ahead` is set, for up to that many. Near a quota nothing is paid ahead."""
    calls = ahead or 1
    for total, quota, what in (
        (tenant_total, charge.tenant_quota, ""),
        (tool_total, charge.tool_quota, " for this tool"),
    ):
        if quota is None:
            continue
        calls_left = (int(quota * _MICROS) - total.micros) // charge.micros
        if ahead:
            calls = min(calls, max(0, calls_left // 1000))
        elif calls_left < 1:
            renewal = (charge.month + timedelta(days=31)).replace(day=1)
            return CallFailed(
                Status.QUOTA_EXCEEDED,
                f"The tenant's monthly cost quota of {quota.normalize():f}{what} is used up. It renews on {renewal}.",
                retry_after=(datetime(renewal.year, renewal.month, 1, tzinfo=UTC) - timezone.now()).total_seconds(),
            )
    tenant_total.micros += charge.micros * calls
    tool_total.micros += charge.micros * calls
    return calls


_reservations = shared_commits(_apply)
# A refund made twice would let the quota be overrun.
_later = WriteBehind(_apply, repeatable=lambda item: item[0].micros > 0)
