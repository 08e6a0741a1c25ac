"""Sends a task to an A2A agent through the official SDK, and follows it to its end."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncGenerator
from typing import Any, cast
from uuid import NAMESPACE_URL, uuid5

from a2a import types
from a2a.client import Client, ClientCallContext
from a2a.client.errors import A2AClientError
from a2a.utils.errors import A2AError, InternalError, TaskNotFoundError
from django.conf import settings
from google.protobuf.json_format import MessageToDict, ParseDict, ParseError

from dispatch import following, leases
from dispatch.claiming import Assignment
from dispatch.reporting import Fail
from dispatch.transports import Reporter
from gateway.credentials.redaction import Redactor
from reach_core import jsonio, redis, runtime
from reach_core.errors import STORE_DOWN, InvalidRequest
from reach_core.outbound import OutboundError
from reach_site.a2a import connecting, parts
from reach_site.a2a.remote import WAITING, RemoteTask
from registry.models import Agent

logger = logging.getLogger(__name__)

_FIRST_POLL_S, _SLOWEST_POLL_S = 0.1, 2
_REMEMBERED_S = 7 * 86_400
_CANCEL_S = 5
_BROKEN = (OutboundError, A2AClientError, InternalError, TimeoutError)  # Asking again may help.
_cards: dict[tuple[int, str], types.AgentCard] = {}  # Renewed by each probe.


async def probe(agent: Agent) -> bool:
    try:
        card = _cards[agent.pk, agent.address] = await connecting.fetch_card(agent)
        async with connecting.connected(agent, card, probing=True):
            return True
    except OutboundError as error:
        logger.warning("The A2A agent %s cannot be reached: %s", agent, error.message)
        return False


async def run(agent: Agent, assignment: Assignment, report: Reporter) -> None:
    card = _cards.get((agent.pk, agent.address)) or await connecting.fetch_card(agent)
    relay = _Relay(agent, assignment, report)
    try:
        async with connecting.connected(agent, card) as client:
            await relay.run(client)
    except A2AError as error:
        message = relay.redact(f"The agent refused the task or lost it: {error}".encode(errors="replace"))
        lost = isinstance(error, (*_BROKEN, TaskNotFoundError))
        await report([Fail(error={"code": "agent_error", "message": message.decode()[:1000]}, retry=lost)])
    except TimeoutError:
        raise OutboundError("The agent did not answer in time.", sent=True) from None
    except ParseError as error:
        raise InvalidRequest(f"It does not fit A2A's types: {str(error)[:300]}") from None
    finally:
        if relay.remote.id and (not relay.remote.ended or relay.remote.state in WAITING):
            runtime.spawn(relay.cancel_if_unwanted(card))


class _Relay:
    def __init__(self, agent: Agent, assignment: Assignment, report: Reporter) -> None:
        self.remote = RemoteTask()
        self.redact = Redactor([agent.secret.reveal().strip()])
        self._agent = agent
        self._assignment = assignment
        self._report = report
        headers = {**connecting.authorization(agent), "traceparent": assignment.traceparent}
        self._context = ClientCallContext(service_parameters=headers)
        # The agent's id for the task, so that an attempt after a worker's death joins it and sends no second one.
        self._key = f"reach:a2a:{assignment.id}:{agent.pk}"

    async def run(self, client: Client) -> None:
        if self._assignment.attempt > 1 and (earlier := await redis.async_client().get(self._key)):
            with contextlib.suppress(TaskNotFoundError):
                await self._look(client, cast(bytes, earlier).decode())
        if not self.remote.id:
            try:
                await self._send(client)
            except _BROKEN:
                if not self.remote.id:
                    raise
        if not self.remote.id and not self.remote.ended:
            raise OutboundError("The agent answered with neither a task nor a message.", sent=True)
        await self._poll(client)

    async def _send(self, client: Client) -> None:
        events = cast(AsyncGenerator[Any, None], client.send_message(self._request(), context=self._context))
        size = 0
        async with contextlib.aclosing(events):
            while not self.remote.ended:
                patience = settings.REACH_STREAM_SILENCE_S if self.remote.id else settings.REACH_PUSH_TIMEOUT_S
                async with asyncio.timeout(patience):
                    event = await anext(events, None)
                if event is None:
                    return
                if (size := size + event.ByteSize()) > connecting.MAX_BYTES:
                    raise connecting.too_large()
                await self._take(MessageToDict(event))

    async def _poll(self, client: Client) -> None:
        """For an agent that does not stream, and one whose stream broke or fell silent."""
        pause, heard = _FIRST_POLL_S, time.monotonic()
        while not self.remote.ended:
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, _SLOWEST_POLL_S)
            try:
                await self._look(client, self.remote.id)
                heard = time.monotonic()
            except _BROKEN:
                if time.monotonic() - heard > settings.REACH_HEARTBEAT_TIMEOUT_S:
                    raise OutboundError("The agent stopped answering.", sent=True) from None

    async def _look(self, client: Client, task_id: str) -> None:
        async with asyncio.timeout(settings.REACH_HEARTBEAT_TIMEOUT_S):
            task = await client.get_task(types.GetTaskRequest(id=task_id, history_length=0), context=self._context)
        await self._take({"task": MessageToDict(task)})

    async def _take(self, event: dict[str, Any]) -> None:
        known = self.remote.id
        reports = self.remote.take(jsonio.loads(self.redact(jsonio.dumps(event))) if self._agent.secret else event)
        if self.remote.id != known and not self.remote.ended:
            with contextlib.suppress(*STORE_DOWN):
                await redis.async_client().set(self._key, self.remote.id, ex=_REMEMBERED_S)
        if reports:
            await self._report(reports)

    def _request(self) -> types.SendMessageRequest:
        task = self._assignment
        message = {"messageId": str(task.id), "role": "ROLE_USER", "parts": parts.of_value(task.input)}
        if task.session_id:
            # Two tenants may use the same session id with one shared agent.
            message["contextId"] = str(uuid5(NAMESPACE_URL, f"{task.tenant}/{task.session_id}"))
        about = {name: getattr(task, name) for name in ("tenant", "session_id", "user_id", "attempt", "lease")}
        metadata = {"skills": task.skills, "agent_reach": {"task_id": str(task.id), **about}}
        return ParseDict({"message": message, "metadata": metadata}, types.SendMessageRequest())

    async def cancel_if_unwanted(self, card: types.AgentCard) -> None:
        """A task that has only been requeued is left running for its next attempt to join."""
        with contextlib.suppress(A2AError, *_BROKEN, *STORE_DOWN):
            ours = await following.task_of(leases.read(self._assignment.lease).tenant_id, self._assignment.id)
            if (await following.ended_within(ours, 1)).ended:
                async with asyncio.timeout(_CANCEL_S), connecting.connected(self._agent, card) as client:
                    await client.cancel_task(types.CancelTaskRequest(id=self.remote.id), context=self._context)
