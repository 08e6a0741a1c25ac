"""The routes of agents: claim, heartbeat and report."""

import asyncio
from typing import Annotated, Any, Literal
from uuid import UUID

import msgspec

from dispatch import leases, polling, presence, reporting, steps
from dispatch.callers import AGENT, LEASE, Caller, authenticate
from dispatch.claiming import Assignment, Claim, ClaimRequest
from dispatch.presence import HeartbeatRequest
from dispatch.reporting import Checkpoint, Complete, Fail, Output, Progress, Receipt, Report
from reach_core.errors import Conflict, ErrorReply, Forbidden, ReachError
from reach_core.hot import Request, Response, hot
from reach_core.shapes import Shape
from registry import lookups
from registry.models import Agent


class ClaimReply(msgspec.Struct):
    tasks: list[Assignment]
    slots: int
    heartbeat_s: float


class Stop(msgspec.Struct):
    id: UUID
    attempt: int
    reason: Literal["cancelled", "lease_lost"]


class HeartbeatReply(msgspec.Struct):
    stop: list[Stop]
    state: str
    heartbeat_s: float


class ReportBatch(Shape):
    reports: Annotated[list[Report], msgspec.Meta(max_length=1000)]
    claim: ClaimRequest | None = None


class ReportBatchReply(msgspec.Struct):
    results: list[Annotated[object, msgspec.Meta(description="A receipt, or an object with only `error`.")]]
    tasks: list[Assignment]


class SigningSecret(msgspec.Struct):
    secret: str


def _puller(caller: Caller) -> Agent:
    assert caller.agent
    polling.check_pulls(caller.agent)
    return caller.agent


def _connection(request: Request) -> str:
    proxied = any(map(request.header, (b"x-forwarded-for", b"x-forwarded-proto", b"x-real-ip", b"forwarded", b"via")))
    return "" if proxied else ":".join(map(str, request.scope.get("client") or ()))


@hot("POST", "/api/v1/agent/claim", tokens=(AGENT,), replies={200: ClaimReply}, tag="agents", waits=True)
async def claim_tasks(request: Request, caller: Caller, body: ClaimRequest) -> Response:
    """Take up to `max` tasks, waiting up to `wait` seconds for the first.

    This registers the instance and counts as a heartbeat.
    """
    agent = _puller(caller)
    tasks = await polling.claim(
        agent, body, _connection(request), lambda: authenticate(request.header(b"authorization"), (AGENT,))
    )
    return Response(ClaimReply(tasks, agent.slots_of(body.slots), presence.heartbeat_interval()))


@hot("POST", "/api/v1/agent/heartbeat", tokens=(AGENT,), replies={200: HeartbeatReply}, tag="agents", waits=True)
async def send_heartbeat(caller: Caller, body: HeartbeatRequest) -> Response:
    """Say that an instance is alive, and learn which tasks it should stop."""
    agent = _puller(caller)
    stops: Any = await polling.heartbeat(agent, body)
    return Response(HeartbeatReply(stops, agent.state, presence.heartbeat_interval()))


@hot("GET", "/api/v1/agent/secret", tokens=(AGENT,), replies={200: SigningSecret}, tag="agents")
async def get_signing_secret(caller: Caller) -> Response:
    """Read the secret with which to verify the tasks that are posted to this agent."""
    if caller.agent is None or caller.agent.transport != Agent.Transport.HTTP:
        raise Conflict("Only an agent with the transport `http` gets signed tasks.", code="wrong_transport")
    return Response(SigningSecret(caller.agent.signing_secret()), headers={"Cache-Control": "no-store"})


@hot("POST", "/api/v1/agent/reports", tokens=(AGENT,), replies={200: ReportBatchReply}, tag="agents")
async def send_reports(caller: Caller, body: ReportBatch) -> Response:
    """Report on many leases at once, and optionally claim more tasks in the same commit."""
    assert caller.agent
    claim = body.claim and Claim(_puller(caller), body.claim, most=body.claim.max)
    tenants = await lookups.tenants()
    results: list[object] = [None] * len(body.reports)
    accepted = {}
    for position, report in enumerate(body.reports):
        try:
            lease = leases.read(report.lease)
            if lease.agent_id != caller.agent.pk:
                raise Forbidden("This lease is another agent's.", code="wrong_token")
            if (tenant := tenants.get(lease.tenant_id)) and not tenant.enabled:
                raise Forbidden("This tenant is disabled.", code="tenant_disabled")
            accepted[position] = (lease, report)
        except ReachError as error:
            results[position] = ErrorReply(error.body)
    reported = steps.run(reporting.report, list(accepted.values()))
    receipts, *claimed = await asyncio.gather(reported, *([steps.claim(claim)] if claim else []))
    for position, receipt in zip(accepted, receipts, strict=True):
        results[position] = ErrorReply(receipt.body) if isinstance(receipt, ReachError) else receipt
    return Response(ReportBatchReply(results, claimed[0].assignments if claimed else []))


async def _report(caller: Caller, task_id: UUID, report: Report) -> Response:
    if caller.lease is None or caller.lease.task_id != task_id:
        raise Forbidden("This lease is for another task.", code="wrong_token")
    (receipt,) = await steps.run(reporting.report, [(caller.lease, report)])
    if isinstance(receipt, ReachError):
        raise receipt
    return Response(receipt)


def _report_route(name: str) -> Any:
    return hot(
        "POST", f"/api/v1/tasks/{{id}}/{name}", tokens=(LEASE,), replies={200: Receipt}, tag="agents", fences=True
    )


@_report_route("progress")
async def report_progress(caller: Caller, id: UUID, body: Progress) -> Response:
    """Say how the task is going."""
    return await _report(caller, id, body)


@_report_route("output")
async def report_output(caller: Caller, id: UUID, body: Output) -> Response:
    """Stream a piece of the task's output to its readers."""
    return await _report(caller, id, body)


@_report_route("checkpoint")
async def store_checkpoint(caller: Caller, id: UUID, body: Checkpoint) -> Response:
    """Store a summary for the next attempt, and win back the token budget that it replaces."""
    return await _report(caller, id, body)


@_report_route("complete")
async def complete_task(caller: Caller, id: UUID, body: Complete) -> Response:
    """End the task with its result."""
    return await _report(caller, id, body)


@_report_route("fail")
async def fail_task(caller: Caller, id: UUID, body: Fail) -> Response:
    """End the task with an error or, with `retry`, end only this attempt."""
    return await _report(caller, id, body)
