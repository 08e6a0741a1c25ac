"""Calls that a worker runs: `background: true`, and approved ones. Also ends those that expired or were lost."""

import time
from datetime import timedelta

from django.db.models import Min
from django.utils import timezone

from dispatch import budgets, lineage
from dispatch.leases import Lease
from dispatch.models import Task
from gateway import arguments, journal, requests, stats
from gateway.execution import Execution
from gateway.models import Call
from gateway.outcomes import CallFailed, Status, interrupted
from gateway.permission import permitted
from reach_core import backoff, db, rows
from reach_core.errors import STORE_DOWN
from registry import lookups
from registry.models import Agent, Tool

_PATIENCE = timedelta(minutes=10)  # How long a queued call waits out rate limits and open breakers.
_PASSING = (Status.RATE_LIMITED, Status.CIRCUIT_OPEN, Status.UNAVAILABLE)


def claim(most: int) -> tuple[list[Call], float | None]:
    """Take the calls to run now, and tell the seconds until the next is due."""
    now = timezone.now()
    due = Call.objects.filter(due_at__lte=now).order_by("due_at").select_for_update(skip_locked=True)
    taken, ended = [], []
    for call in due[:most]:
        if failure := _why_not(call):
            failure.end(call)
            journal.close(call, sent=call.running and call.write)
            ended.append(call)
        else:
            call.running, call.due_at = True, journal.lost_at(lookups.tool.sync(call.tool_id or 0))
            taken.append(call)
    rows.update(taken, ["running", "due_at"])
    journal.save(ended)
    stats.add(ended)
    if len(taken) + len(ended) == most:
        return taken, 0
    following = Call.objects.filter(due_at__gt=now).aggregate(at=Min("due_at"))["at"]
    return taken, following and (following - now).total_seconds()


def anything_open() -> bool:
    return Call.objects.filter(due_at__isnull=False).exists()


def _why_not(call: Call) -> CallFailed | None:
    if call.status == Status.AWAITING_APPROVAL:
        return CallFailed(Status.DENIED, "Nobody approved this call in time.", code="approval_expired")
    if call.running and (call.write or not call.background):
        return interrupted(call.write)
    return None


async def run(call: Call) -> None:
    started = time.monotonic()
    execution = None
    try:
        execution, lease = await _prepared(call)
        await execution.run()
        if lease:
            await budgets.spend(lease, call.tokens)
    except CallFailed as failure:
        waited = timezone.now() - (call.decided_at or call.created_at)
        repeatable = execution and (not execution.sent or failure.error["code"] == "interrupted")
        if repeatable and failure.status in _PASSING and failure.retry_after and waited < _PATIENCE:
            return await _postpone(call, failure.retry_after)
        failure.end(call)
    except STORE_DOWN:
        if call.status == Status.PENDING and not (execution and execution.sent):
            return await _postpone(call, 1)
        if call.status == Status.PENDING:
            raise
    call.duration_ms = round((time.monotonic() - started) * 1000)
    return await journal.end(call, sent=call.status == Status.OK or bool(execution and execution.sent))


async def _postpone(call: Call, seconds: float) -> None:
    call.running, call.due_at = False, timezone.now() + timedelta(seconds=backoff.jittered(seconds))
    await journal.store(call)


async def _prepared(call: Call) -> tuple[Execution, Lease | None]:
    """Time has passed since the call was accepted, so its permission is checked again."""
    tenant = (await lookups.tenants()).get(call.tenant_id)
    agent = (await lookups.agents()).get(call.agent_id) if call.agent_id else None
    if not (tenant and tenant.enabled) or (call.agent_id and (not agent or agent.state == Agent.State.DISABLED)):
        raise CallFailed(Status.DENIED, "The tenant or the agent was disabled before the call could run.")
    tool = await permitted(tenant, agent, call.tool_name)
    if tool.pk != call.tool_id:
        raise CallFailed(Status.DENIED, "The tool was replaced before the call could run.")
    task = await db.run(Task.objects.defer("input", "result").filter(pk=call.task_id).first) if call.task_id else None
    if task and task.state == Task.State.CANCELLED:
        raise CallFailed(Status.DENIED, "The task was cancelled before the call could run.", code="task_cancelled")
    try:
        request = requests.build(tool, call.final_arguments) if tool.kind == Tool.Kind.HTTP else None
    except arguments.InvalidArguments as error:
        raise CallFailed(Status.INVALID_ARGUMENTS, error.message, details=error.details) from None
    if task and task.parent_id:
        await db.run(lineage.attach, [task])
    lease = Lease(task.pk, call.attempt, tenant.pk, agent.pk) if task and agent else None
    # A budget spent meanwhile still leaves room to say how the call went.
    return Execution(call, tool, tenant, request, max(budgets.allowance(task), 100) if task else None), lease
