"""The second half of the pipeline, for a call that is authorised and valid: admit, send, trim.

The web process runs it for a caller who waits, and a worker for a queued call.
"""

import asyncio
import logging
import traceback
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from gateway import admission, credentials, journal, replies, reply_cache, slots, spending
from gateway.models import Call
from gateway.outcomes import CallFailed, Status, interrupted, outcome_unknown
from gateway.replies.room import Room
from gateway.sending import Sending
from reach_core import backoff, outbound, runtime
from reach_core.errors import STORE_DOWN, ReachError
from registry import lookups
from registry.models import Tenant, Tool

logger = logging.getLogger(__name__)

_ERROR_TOKENS = 500


def owner_of(call: Call) -> str:
    """Whose share of the store the rest of a trimmed reply takes."""
    return str(call.tenant_id)


@dataclass(slots=True)
class Execution:
    call: Call
    tool: Tool
    tenant: Tenant
    request: outbound.Request | None
    max_tokens: int | None = None
    before_sending: Callable[[], Awaitable[None]] | None = None
    sent: bool = False
    auth: credentials.Auth | None = None
    reply: outbound.Reply | None = None
    room: Room = field(default_factory=Room)

    async def run(self) -> None:
        """Fill in the call's result, or raise CallFailed. Once the request has left, nothing else is raised."""
        try:
            await self._run()
        except (CallFailed, journal.KeyTaken):
            raise
        except credentials.CredentialError as error:
            raise CallFailed(
                Status.UNAVAILABLE, error.message, code=error.code, retry_after=error.retry_after
            ) from None
        except asyncio.CancelledError:
            if not runtime.stopping.is_set():
                raise
            if self.call.status != Status.OK:  # It outlasted the drain, and there is just time to record that.
                raise interrupted(self.call.write and self.sent) from None
        except Exception as error:
            if isinstance(error, (ReachError, *STORE_DOWN)) and not self.sent:
                raise
            trace = (self.auth or credentials.Auth()).redact(traceback.format_exc().encode(errors="replace"))
            logger.error("Call %s failed in the gateway\n%s", self.call.pk, trace.decode())
            if self.call.status != Status.OK:
                raise self._own_failure() from None
        finally:
            self.room.leave()
            self.before_sending = None  # It leads back here, and a cycle would keep the reply until a collection.

    def _own_failure(self) -> CallFailed:
        """A bare 500 would leave the journal's row open, and invite the caller to repeat a write."""
        why = "The gateway failed, and the cause is in its log."
        if self.reply:
            message = f"The request did reach the tool, which answered {self.reply.status}. {why}"
            return CallFailed(Status.UPSTREAM_ERROR, message, code="internal_error")
        if not self.sent:
            return CallFailed(Status.UNAVAILABLE, f"{why} Nothing was sent.", code="internal_error")
        return (
            outcome_unknown(why) if self.call.write else CallFailed(Status.UPSTREAM_ERROR, why, code="internal_error")
        )

    async def _run(self) -> None:
        call, tool = self.call, self.tool
        key = await reply_cache.key_of(tool, call) if tool.cache_seconds and tool.is_idempotent else None
        if key and (kept := await reply_cache.find(key, self.room, tool.cache_seconds)):
            return await self._present(kept.body, kept.content_type, f"Cached {kept.age:.0f} s ago.")
        try:
            reply = self.reply = await self._fetch()
        except CallFailed as failure:
            if not (key and failure.status == Status.CIRCUIT_OPEN and (kept := await reply_cache.find(key, self.room))):
                raise
            warning = f"This reply is stale: the tool is failing, so it is one cached {kept.age:.0f} s ago."
            return await self._present(kept.body, kept.content_type, warning)
        call.upstream_status = reply.status
        content_type = reply.headers.get("Content-Type", "")
        if not 200 <= reply.status < 300:
            raise await self._refusal(reply, content_type)
        await self._present(reply.body, content_type)
        if key:
            await reply_cache.keep(key, tool, call.tenant_id, reply.body, content_type)
        return None

    async def _fetch(self) -> outbound.Reply:
        call, tool, tenant = self.call, self.tool, self.tenant
        share = (await lookups.tool_limits()).get((tenant.pk, tool.pk))
        auth = await credentials.resolve(tenant.pk, tool.credential, seconds=tool.timeout_ms / 1000)
        sending = Sending(tool, call, self.request, auth, self.room)
        probe = await admission.admit(tool, tenant, share)
        slot = charge = None
        try:
            slot = await slots.take(tool)
            charge = await spending.reserve(tool, tenant, share)
            if self.before_sending:
                await self.before_sending()
            return await sending.reply()
        finally:
            self.sent, self.auth, call.tries = sending.sent, sending.auth, sending.tries
            if slot:
                slot.release()
            if charge:
                call.cost_micros = charge.micros if sending.sent else 0
                spending.settle(charge, sent=sending.sent)
            await admission.report(tool, tenant, sending, probe=probe)

    async def _present(self, body: bytes, content_type: str, warning: str = "") -> None:
        call = self.call
        try:
            shown = await replies.present(
                self.tool,
                body,
                content_type,
                call_id=call.pk,
                owner=owner_of(call),
                select=call.select,
                max_tokens=self.max_tokens,
            )
        except replies.BadReply as error:
            note = " The request did reach the tool." if call.write else ""
            raise CallFailed(Status.UPSTREAM_ERROR, error.message + note, code=error.code) from None
        call.status, call.data, call.trimmed, call.summary = "ok", shown.data, shown.trimmed, shown.summary
        call.warnings = [warning, *shown.warnings] if warning else shown.warnings
        call.tokens, call.tokens_before = shown.tokens, shown.tokens_before

    async def _refusal(self, reply: outbound.Reply, content_type: str) -> CallFailed:
        if reply.status < 400:
            message = f"The tool answered {reply.status}, a redirect that is not followed. Its endpoint may have moved."
            return CallFailed(Status.UPSTREAM_ERROR, message, code="redirected", details={"status": reply.status})
        budget = min(_ERROR_TOKENS, self.max_tokens or _ERROR_TOKENS)
        reason = await replies.present_error(self.tool, reply.body, content_type, max_tokens=budget)
        self.call.tokens = self.call.tokens_before = reason.tokens
        # A proxy gives these two when the answer was lost behind it.
        doubt = " The request may have taken effect: check before you repeat it."
        doubt = doubt if self.call.write and reply.status in (502, 504) else ""
        return CallFailed(
            Status.UPSTREAM_ERROR,
            f"The tool answered {reply.status}: {reason.summary}{doubt}",
            details={"status": reply.status, "body": reason.data},
            retry_after=backoff.retry_after(reply.headers.get("Retry-After")),
        )
