"""Calls whose rows are committed before they go out: writes, calls with an Idempotency-Key, and queued calls.

This is what lets a repeated request, or a task's next attempt, get the recorded result instead of a new one.
"""

import hashlib
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from django.db import IntegrityError
from django.db.models import Q
from django.utils import timezone

from dispatch.leases import Lease, LeaseLost
from dispatch.models import Task
from gateway import history
from gateway.models import Call
from gateway.outcomes import CallFailed, Status, interrupted
from reach_core import hints, jsonio, rows
from reach_core.batching import WriteBehind, shared_commits, shared_reads
from reach_core.errors import STORE_DOWN, Conflict
from registry.models import Tool

_GRACE = timedelta(seconds=10)
MAX_WAITING_CALLS = 10_000  # For each tenant: queued, or awaiting approval.

OUTCOME = (
    *("status", "data", "error", "warnings", "trimmed", "summary", "tokens", "tokens_before", "duration_ms"),
    *("tries", "upstream_status", "cost_micros", "journalled", "idempotency_key", "running", "due_at"),
)


class KeyTaken(Exception):
    """A request with the same Idempotency-Key got there first."""


def fingerprint(tool_name: str, arguments: dict[str, Any]) -> str:
    return hashlib.sha256(jsonio.dumps((tool_name, arguments), sort_keys=True)).hexdigest()


def lost_at(tool: Tool | None) -> datetime:
    """When a call that starts now must have ended, unless its process has died."""
    return timezone.now() + timedelta(milliseconds=3 * tool.timeout_ms if tool else 0) + _GRACE


async def earlier(call: Call, lease: Lease | None) -> Call | None:
    """The recorded call that answers this one, if any."""
    found = await _by_key.submit(call) if call.idempotency_key else None
    if found is None and lease and call.write and (lease.attempt > 1 or call.journal_id != lease.task_id):
        try:
            found = await _replays.submit((call, lease))
        except IntegrityError:
            found = await _by_key.submit(call)
    return found


def _find_by_key(calls: list[Call]) -> Sequence[Call | Conflict | None]:
    keyed = Call.objects.filter(
        # The repeated condition lets SQLite use the partial index.
        Q(idempotency_key__gt=""),
        tenant__in={call.tenant_id for call in calls},
        idempotency_key__in={call.idempotency_key for call in calls},
    )
    firsts = {(first.tenant_id, first.idempotency_key): first for first in keyed}
    outcomes: list[Call | Conflict | None] = []
    for call in calls:
        first = firsts.get((call.tenant_id, call.idempotency_key))
        if first and first.fingerprint != call.fingerprint:
            message = "This Idempotency-Key was first used with another tool or other arguments."
            outcomes.append(Conflict(message, code="idempotency_conflict"))
        else:
            outcomes.append(first and (first.replay_of or first))
    return outcomes


def _held(leases: list[Lease]) -> set[Lease]:
    """Those that are live. The locks keep them so until the commit."""
    if not leases:
        return set()
    locked = (
        Task.objects.select_for_update(no_key=True).filter(pk__in={lease.task_id for lease in leases}).order_by("pk")
    )
    tasks = {task.pk: task for task in locked.only("state", "attempt")}
    return {lease for lease in leases if lease.task_id in tasks and lease.holds(tasks[lease.task_id])}


def _replay(asked: list[tuple[Call, Lease]]) -> Sequence[Call | LeaseLost | None]:
    held = _held([lease for _, lease in asked])
    return [_next_recorded(call, lease) if lease in held else LeaseLost() for call, lease in asked]


def _next_recorded(call: Call, lease: Lease) -> Call | None:
    """An attempt's nth identical write gets the nth that earlier attempts made. An unknown outcome is never used up."""
    attempt = f"{lease.task_id}:{lease.attempt}"
    same = Call.objects.filter(journal_id=call.journal_id, journalled=True, fingerprint=call.fingerprint)
    same = same.exclude(task=lease.task_id, attempt=lease.attempt).order_by("pk")
    found = same.exclude(replayed_in=attempt).first() or same.filter(status=Status.OUTCOME_UNKNOWN).first()
    if found:
        Call.objects.filter(pk=found.pk).update(replayed_in=attempt)
        as_replay(call, found)
        rows.insert([call])
    return found


def as_replay(call: Call, first: Call) -> None:
    call.replay_of, call.status, call.summary = first, first.status, first.summary
    if call.status in Call.OPEN:
        call.status, call.summary = Status.OK, "Joined a call that had not ended yet."


async def begin(call: Call, lease: Lease | None) -> None:
    """Commit the intent. Raises KeyTaken, LeaseLost or CallFailed."""
    call.journalled = call.write
    try:
        await _beginnings.submit((call, lease))
    except IntegrityError:
        raise KeyTaken from None
    except STORE_DOWN:
        # The commit may have taken effect. Left open, the row would end as a write whose outcome is unknown.
        if not call.background:
            interrupted(may_have_written=False).end(call)
            close(call, sent=False)
            _late_endings.post(call)
        raise


def _begin(asked: list[tuple[Call, Lease | None]]) -> Sequence[Exception | None]:
    held = _held([lease for _, lease in asked if lease])
    waiting = Call.objects.filter(status__in=Call.OPEN)
    queuing = {call.tenant_id for call, _ in asked if call.background}
    full = {tenant for tenant in queuing if waiting.filter(tenant=tenant).count() >= MAX_WAITING_CALLS}
    outcomes: list[Exception | None] = []
    for call, lease in asked:
        if lease and lease not in held:
            outcomes.append(LeaseLost())
        elif call.background and call.tenant_id in full:
            message = f"The tenant already has its limit of {MAX_WAITING_CALLS:,} calls waiting."
            outcomes.append(CallFailed(Status.RATE_LIMITED, message, code="queue_full", retry_after=5))
        else:
            outcomes.append(None)
    rows.insert([call for (call, _), refusal in zip(asked, outcomes, strict=True) if refusal is None])
    return outcomes


def close(call: Call, *, sent: bool) -> None:
    """Mark the call as ended. One that never left frees its key and is not replayed, so it can be tried again."""
    call.running, call.due_at = False, None
    if not sent:
        call.journalled, call.idempotency_key = False, ""


def save(calls: list[Call]) -> list[None]:
    rows.update(sorted(calls, key=lambda call: call.pk), OUTCOME)
    hints.send(f"call:{call.pk}" for call in calls if call.background or call.idempotency_key or call.task_id)
    return [None] * len(calls)


async def store(call: Call) -> None:
    try:
        await _endings.submit(call)
    except STORE_DOWN:
        # The upstream may have acted. A 503 now would invite the caller to make it act again.
        _late_endings.post(call)


async def end(call: Call, *, sent: bool) -> None:
    close(call, sent=sent)
    await store(call)
    history.count(call)


_by_key = shared_reads(_find_by_key)
_replays = shared_commits(_replay)
_beginnings = shared_commits(_begin)
_endings = shared_commits(save)
_late_endings = WriteBehind(save)
