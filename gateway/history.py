"""Recording calls after the fact, and finding them again."""

import asyncio
import copy
import functools
import hashlib
import time
from collections import Counter
from datetime import timedelta
from uuid import UUID

import msgspec
from django.db.models import Q
from django.utils import timezone

from dispatch.callers import Caller
from gateway import stats
from gateway.models import Call, RefusedValue
from reach_core import db, hints, jsonio, rows
from reach_core.batching import WriteBehind
from reach_core.errors import NotFound
from reach_core.ids import first_id_at

_LONGEST_CALL = timedelta(minutes=31)
_MAX_ARGUMENT_BYTES = 64_000
_MAX_REFUSED_VALUES = 200  # For each tool.
_ROWS_A_TURN = 32
_PACK_OVER_TOKENS = 200


def _insert(calls: list[Call]) -> None:
    for first in range(0, len(calls), _ROWS_A_TURN):
        rows.insert(calls[first : first + _ROWS_A_TURN], ignore_conflicts=True)
        time.sleep(0)  # On a busy core, requests would otherwise wait out this thread's time slice.
    stats.add(calls)


_log = WriteBehind(_insert)
flush = _log.flush
# Counts a call whose row the journal has already written.
_counts = WriteBehind(stats.add)
count = _counts.post
flush_counts = _counts.flush


def log(call: Call) -> None:
    """Record a call that the journal has no row for. Of very long arguments, the start is kept."""
    if len(text := jsonio.dumps(call.arguments)) > _MAX_ARGUMENT_BYTES:
        call.arguments, call.prepared = f"{text[:2000].decode(errors='ignore')}…", None
    if call.tokens > _PACK_OVER_TOKENS and call.data is not None:  # It takes far less room as text while it waits.
        call = copy.copy(call)
        call.data = msgspec.Raw(jsonio.dumps(call.data))
    _log.post(call)


def _count_refused(refused: list[tuple[int, str, str]]) -> None:
    now = timezone.now()
    counts = Counter((tool_id, argument[:200], value[:200]) for tool_id, argument, value in refused)
    keys = {key: hashlib.sha256(jsonio.dumps(key)).hexdigest() for key in counts}
    stored = rows.locked(
        [
            RefusedValue(id=pk, tool_id=key[0], argument=key[1], value=key[2], last_seen_at=now)
            for key, pk in keys.items()
        ]
    )
    for key, pk in keys.items():
        stored[pk].count += counts[key]
        stored[pk].last_seen_at = now
    rows.update(list(stored.values()), ["count", "last_seen_at"])
    for tool_id in {key[0] for key in counts}:
        ranked = RefusedValue.objects.filter(tool=tool_id).order_by("-count", "-last_seen_at")
        RefusedValue.objects.filter(pk__in=ranked.values("pk")[_MAX_REFUSED_VALUES:]).delete()


count_refused = WriteBehind(_count_refused).post


def visible_to(caller: Caller) -> Q:
    """A tenant sees all its calls, a lease its task's, and an agent's key those it made outside any task."""
    own = Q(tenant=caller.tenant)
    if caller.task:
        return own & Q(journal_id=caller.task.journal_id)
    return own & Q(agent=caller.agent, task=None) if caller.agent else own


async def find(call_id: UUID, visible: Q | None = None, wait: float = 0) -> Call:
    """The call, once it has ended or `wait` seconds have passed."""
    await flush()
    read = functools.partial(_read, call_id, visible or Q())
    patience = time.monotonic() + 1
    with hints.Watch(f"call:{call_id}", seconds=wait, every=2) as looks:
        async for _ in looks:
            call = await db.run(read)
            # Another process may be about to write its row.
            while call is None and _is_recent(call_id) and time.monotonic() < patience:
                await asyncio.sleep(0.1)
                call = await db.run(read)
            if call is None or call.status not in Call.OPEN:
                break
    if call is None:
        raise NotFound(f"There is no call `{call_id}`.")
    return call


def _read(call_id: UUID, visible: Q) -> Call | None:
    """Another's call is visible too, to a caller who was given its result for the same Idempotency-Key."""
    call = Call.objects.filter(visible, pk=call_id).first()
    if call is None and Call.objects.filter(visible, replay_of=call_id).exists():
        return Call.objects.filter(pk=call_id).first()
    return call


def _is_recent(call_id: UUID) -> bool:
    now = timezone.now()
    return first_id_at(now - _LONGEST_CALL) <= call_id <= first_id_at(now + timedelta(minutes=1))
