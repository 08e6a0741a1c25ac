"""A signed POST. The agent answers at once, as a stream of events, or later through the lease."""

import asyncio
from typing import Any

import aiohttp
from django.conf import settings

from dispatch.claiming import Assignment
from dispatch.reporting import Complete, Fail, Report
from dispatch.transports import Reporter
from reach_core import jsonio, outbound, shapes, signing, sse
from reach_core.errors import InvalidRequest
from reach_core.hot.messages import parse_json
from registry.models import Agent

_PROBE_S = 5
_RETRIED = (408, 425, 429)
_MAX_STREAM_BYTES = 50_000_000


async def probe(agent: Agent) -> bool:
    """Any answer to a GET will do, short of a server error, so that an agent needs no handler for it."""
    reply = await outbound.send(outbound.Request("GET", outbound.encoded(agent.address)), seconds=_PROBE_S)
    return reply.status < 500 or reply.status == 501


async def run(agent: Agent, assignment: Assignment, report: Reporter) -> None:
    body = jsonio.dumps(assignment)
    headers = {
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
        "traceparent": assignment.traceparent,
        **signing.headers(f"{assignment.id}_{assignment.attempt}", body, [agent.signing_secret()]),
    }
    request = outbound.Request("POST", outbound.encoded(agent.address), headers, body)
    async with outbound.stream(request, seconds=settings.REACH_PUSH_TIMEOUT_S) as (response, deadline):
        if response.status == 202:
            return
        if response.status < 300 and response.content_type == "text/event-stream":
            await _relay(response, deadline, report)
            return
        answer = await outbound.read(response)
    await report([_read_answer(response.status, answer)])


def _read_answer(status: int, body: bytes) -> Report:
    if status >= 300:
        message = f"The agent answered {status}: {body[:500].decode(errors='replace')}"
        return Fail(error={"code": "agent_error", "message": message}, retry=status >= 500 or status in _RETRIED)
    answer = parse_json(body)
    if not isinstance(answer, dict) or not answer.keys() & {"result", "error"}:
        raise InvalidRequest("Expected an object with `result` or `error`, or the status 202.")
    if answer.get("error") is not None:
        return Fail(error=answer["error"], retry=answer.get("retry") is True)
    return Complete(result=answer.get("result"))


async def _relay(response: aiohttp.ClientResponse, deadline: asyncio.Timeout, report: Reporter) -> None:
    def allow_silence() -> None:
        deadline.reschedule(asyncio.get_running_loop().time() + settings.REACH_STREAM_SILENCE_S)

    allow_silence()
    reader = sse.Reader(_MAX_STREAM_BYTES)
    async for data in reader.read(response):
        item = _read_event(reader.event, data)
        await report([item])
        if isinstance(item, Complete | Fail):
            return
        allow_silence()
    raise outbound.OutboundError("The agent's stream ended with no `complete` or `fail` event.", sent=True)


def _read_event(name: str, data: bytes) -> Report:
    fields = parse_json(data)
    shape: Any = Report
    return shapes.convert({"type": name, **fields} if isinstance(fields, dict) else fields, shape)
