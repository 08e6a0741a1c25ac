"""Reading more of a trimmed reply, which draws on the task's budget as a call does."""

from uuid import UUID

from dispatch import budgets
from dispatch.callers import Caller
from gateway import history, replies
from gateway.execution import owner_of
from gateway.models import Call
from gateway.outcomes import CallReply, Status, budget_exceeded
from gateway.replies.shaping import Kept
from reach_core import jsonio
from registry.models.tools import TrimRules


async def more(caller: Caller, call_id: UUID, *, select: str | None, offset: int) -> CallReply:
    if select is not None:
        replies.check_select(select)
    call = await history.find(call_id, history.visible_to(caller))
    if call.status != Status.OK:
        return CallReply.of(call)
    allowance = budgets.allowance(caller.task) if caller.task else None
    call.repairs = []
    if allowance == 0:
        call.data, call.trimmed, call.tokens = None, None, 0
        budget_exceeded().end(call)
        return CallReply.of(call)
    page = await replies.read_more(
        call.pk, owner=owner_of(call), select=select, offset=offset, max_tokens=allowance, whole=_whole(call)
    )
    call.data, call.trimmed, call.warnings, call.tokens = page.data, page.trimmed, page.warnings, page.tokens
    if caller.lease:
        await budgets.spend(caller.lease, page.tokens)
    return CallReply.of(call)


def _whole(call: Call) -> tuple[Kept, bytes] | None:
    """A reply that lost nothing is read from its row."""
    if call.trimmed or call.select:
        return None
    rules = TrimRules(max_tokens=max(call.tokens, TrimRules().max_tokens))
    return Kept(rules, None, None), jsonio.dumps(replies.split_images(call.data)[0])
