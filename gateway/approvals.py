"""What a person decides about a call: approve it, reject it, or settle an unknown outcome."""

from typing import Any
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from gateway import jobs, journal, stats
from gateway.models import Call
from gateway.outcomes import CallFailed, Status
from reach_core.errors import Conflict


@transaction.atomic
def approve(call_id: UUID, *, by: str) -> Call:
    """Have a worker run the call with exactly the stored arguments."""
    call = _decide(call_id, Status.AWAITING_APPROVAL, by)
    call.status, call.due_at = Status.PENDING, timezone.now()
    journal.save([call])
    jobs.run_queued_calls.wake()
    return call


@transaction.atomic
def reject(call_id: UUID, *, by: str, reason: str = "") -> Call:
    call = _decide(call_id, Status.AWAITING_APPROVAL, by)
    CallFailed(Status.DENIED, f"A person rejected this call. {reason}".strip(), code="approval_rejected").end(call)
    call.due_at = None  # It stays journalled: a later attempt gets the same answer without asking again.
    journal.save([call])
    stats.add([call])
    return call


@transaction.atomic
def settle(call_id: UUID, *, by: str, took_effect: bool, data: Any = None) -> Call:
    """Record what an operator found upstream. If it took no effect, the same call can be sent again."""
    call = _decide(call_id, Status.OUTCOME_UNKNOWN, by)
    if took_effect:
        call.status, call.data, call.error = Status.OK, data, None
        call.summary = "An operator confirmed that this call took effect. Its reply was lost."
        call.warnings = [call.summary]
    else:
        CallFailed(Status.UPSTREAM_ERROR, "An operator found that this call took no effect.", code="no_effect").end(
            call
        )
    journal.close(call, sent=took_effect)
    journal.save([call])
    return call


def _decide(call_id: UUID, expected: Status, by: str) -> Call:
    now = timezone.now()
    call = Call.objects.select_for_update().get(pk=call_id)
    if call.replay_of_id:
        return _decide(call.replay_of_id, expected, by)
    if call.status != expected:
        raise Conflict(f"This call is no longer {expected.label.lower()}: its status is `{call.status}`.")
    if call.due_at and call.due_at <= now:
        raise Conflict("The time to approve this call has passed.")
    call.decided_by, call.decided_at = by[:200], now
    call.save(update_fields=["decided_by", "decided_at"])
    return call
