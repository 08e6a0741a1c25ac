"""The one way to call a tool: authorise, validate, replay or execute, record. Every door comes here."""

import logging
import time
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.utils import timezone

from dispatch import budgets
from dispatch.callers import Caller
from dispatch.leases import Lease
from dispatch.models import Task
from gateway import arguments, history, jobs, journal, preparing, replies
from gateway.execution import Execution
from gateway.models import Call
from gateway.outcomes import CallFailed, CallReply, Status, budget_exceeded
from gateway.permission import permitted
from reach_core import db, outbound, rows, tracing
from reach_core.errors import STORE_DOWN, ReachError
from reach_core.hot import Request
from reach_core.ids import new_id
from registry.models import Agent, Tenant, Tool

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class CallRequest:
    tenant: Tenant
    tool_name: str
    arguments: Any
    entry: str
    agent: Agent | None = None  # None when the server calls for an operator or a bot, which no allow-list binds.
    lease: Lease | None = None
    task: Task | None = None
    select: str | None = None
    background: bool = False
    idempotency_key: str = ""
    retry_key: str = ""  # An idempotency key that counts only where a repeat would do harm.
    traceparent: str = ""
    session_id: str = ""  # These two count only outside a task.
    user_id: str = ""

    @classmethod
    def by(cls, caller: Caller, tool_name: str, arguments: Any, entry: str, request: Request) -> "CallRequest":
        trace = request.header(b"traceparent")
        return cls(
            caller.tenant, tool_name, arguments, entry, caller.agent, caller.lease, caller.task, traceparent=trace
        )


class Pipeline:
    """One call. After `run`, `call` is its history row, and `execution` what went out and came back, if anything."""

    __slots__ = ("_begun", "_started", "asked", "call", "execution")

    def __init__(self, asked: CallRequest) -> None:
        task, agent = asked.task, asked.agent
        self.asked = asked
        self.execution: Execution | None = None
        self._begun = False
        self._started = time.monotonic()
        self.call = rows.build(
            Call,
            id=new_id(),
            created_at=timezone.now(),
            repairs=[],
            warnings=[],
            summary="",
            tenant_id=asked.tenant.pk,
            tool_name=repr(asked.tool_name[:200])[1:-1][:200],  # Storable, whatever was asked for.
            agent_id=agent.pk if agent else None,
            agent_name=agent.name if agent else "",
            task_id=task.pk if task else None,
            journal_id=task.journal_id if task else None,
            attempt=task.attempt if task else 0,
            entry=asked.entry,
            trace_id=task.trace_id if task else tracing.trace_id_from(asked.traceparent),
            session_id=task.session_id if task else asked.session_id,
            arguments=asked.arguments,
            select=asked.select,
            idempotency_key=asked.idempotency_key,
        )

    async def run(self) -> CallReply:
        """A refusal or a failure is a reply too. Only a bad request, a lost lease or a dead store raises."""
        if self.asked.select is not None:
            replies.check_select(self.asked.select)
        try:
            answered = await self._answer()
        except CallFailed as failure:
            failure.end(self.call)
            answered = None
        except ReachError as error:
            CallFailed(Status.DENIED, error.message, code=error.code).end(self.call)
            await self._record()
            raise
        if answered is None:
            await self._record()
        reply = answered or CallReply.of(self.call)
        if self.asked.lease and self.call.tool_id:
            await _spend(self.asked.lease, reply.tokens, self.call.tool_name)
        return reply

    async def _answer(self) -> CallReply | None:
        """A reply that needs no more recording, or None once this call has its own result."""
        asked, call = self.asked, self.call
        tool = await permitted(asked.tenant, asked.agent, asked.tool_name)
        call.tool_id, call.tool_name, call.write = tool.pk, tool.name, not tool.is_idempotent
        request = await self._prepare(tool)
        queued = asked.background or tool.requires_approval
        kept = queued or call.write or bool(call.idempotency_key)
        if kept:
            call.idempotency_key = call.idempotency_key or asked.retry_key
            call.fingerprint = journal.fingerprint(tool.name, call.final_arguments)
            if replayed := await self._replayed(tool):
                return replayed
        allowance = budgets.allowance(asked.task) if asked.task else None
        if allowance == 0:
            raise budget_exceeded()
        try:
            if queued:
                return await self._queue(tool)
            self.execution = Execution(call, tool, asked.tenant, request, allowance, self._begin if kept else None)
            await self.execution.run()
            if kept and not self._begun:
                await self._begin()  # A cached reply, whose Idempotency-Key must be remembered all the same.
        except journal.KeyTaken:
            if replayed := await self._replayed(tool):
                return replayed
            message = "Another request with this Idempotency-Key just failed before it was sent."
            raise CallFailed(Status.UNAVAILABLE, message, retry_after=1) from None
        return None

    async def _prepare(self, tool: Tool) -> outbound.Request | None:
        asked, call = self.asked, self.call
        user_id = asked.task.user_id if asked.task else asked.user_id
        try:
            prepared, request = await preparing.prepare(
                tool, asked.arguments, tenant=asked.tenant.name, user_id=user_id
            )
            call.repairs = prepared.repairs
            if prepared.repairs or tool.fixed:
                call.prepared = prepared.arguments
            return request
        except arguments.InvalidArguments as error:
            call.repairs = error.repairs
            for argument, value in error.refused_values:
                history.count_refused((tool.pk, argument, value))
            raise CallFailed(Status.INVALID_ARGUMENTS, error.message, details=error.details) from None

    async def _replayed(self, tool: Tool) -> CallReply | None:
        first = await journal.earlier(self.call, self.asked.lease)
        if first is None:
            return None
        if self.call.replay_of_id is None:
            journal.as_replay(self.call, first)
            journal.close(self.call, sent=False)
            history.log(self.call)
        if first.status == Status.PENDING and not self.asked.background:
            first = await history.find(first.pk, wait=2 * tool.timeout_ms / 1000)
        return CallReply.of(first, replayed=True)

    async def _begin(self) -> None:
        assert self.execution
        self.call.running, self.call.due_at = True, journal.lost_at(self.execution.tool)
        await journal.begin(self.call, self.asked.lease)
        self._begun = True

    async def _queue(self, tool: Tool) -> CallReply:
        call = self.call
        call.background, call.due_at = True, timezone.now()
        if tool.requires_approval:
            call.status = Status.AWAITING_APPROVAL
            call.due_at += timedelta(seconds=settings.REACH_APPROVAL_EXPIRY_S)
        await journal.begin(call, self.asked.lease)
        if not tool.requires_approval:
            await db.run(jobs.run_queued_calls.enqueue)
        return CallReply.of(call)

    async def _record(self) -> None:
        call = self.call
        call.duration_ms = round((time.monotonic() - self._started) * 1000)
        if self._begun:
            await journal.end(call, sent=call.status == Status.OK or bool(self.execution and self.execution.sent))
        else:
            journal.close(call, sent=False)
            history.log(call)


async def call_tool(asked: CallRequest) -> CallReply:
    return await Pipeline(asked).run()


async def _spend(lease: Lease, tokens: int, tool: str) -> None:
    try:
        await budgets.spend(lease, tokens, tool)
    except STORE_DOWN as error:  # The call has been made, and its caller must hear how it went.
        logger.warning("%d tokens were not charged to task %s: %s", tokens, lease.task_id, error)
