"""Getting one reply from a tool's upstream: the credential, the deadline, redirects and retries."""

import asyncio
import contextlib
import time
from dataclasses import dataclass

from gateway import credentials, mcp_upstream
from gateway.models import Call
from gateway.outcomes import CallFailed, Status, outcome_unknown
from gateway.replies.decoding import media_type
from gateway.replies.room import SMALL_BYTES, Room
from reach_core import backoff, outbound, tracing
from registry.models import Tool

RETRIES = 2
FIRST_PAUSE = 0.5
_TROUBLE = frozenset({408, 429, 500, 502, 503, 504})
_REDIRECTS = frozenset({301, 302, 303, 307, 308})
_MAX_REDIRECTS = 5


@dataclass(slots=True)
class Sending:
    """`reply` does the work. The other fields then tell how it went, whether it returned or raised."""

    tool: Tool
    call: Call
    request: outbound.Request | None  # Without the credential. None for an MCP tool.
    auth: credentials.Auth
    room: Room  # Entered for a large reply, and left by the caller.
    sent: bool = False
    tries: int = 0
    errors: int = 0
    failed: bool = False  # The last try met the upstream's trouble, as opposed to the caller's mistake.
    slowest_ms: float = 0

    async def reply(self) -> outbound.Reply:
        """The last reply, of any status, without the credential's secrets. Raises CallFailed if there is none."""
        timeout = self.tool.timeout_ms / 1000
        ends = time.monotonic() + 2 * timeout
        while True:
            outcome = await self._try(min(timeout, ends - time.monotonic()))
            pause = await self._pause_before_retry(outcome)
            # A try that has almost no time left would only turn a clear answer into a timeout.
            if pause is None or self.tries > RETRIES or time.monotonic() + pause + timeout / 4 > ends:
                break
            del outcome  # Its body may be large.
            self.room.leave()
            await asyncio.sleep(pause)
            if not self.failed:
                left = ends - time.monotonic()
                self.auth = await credentials.resolve(self.call.tenant_id, self.tool.credential, seconds=left)
        if isinstance(outcome, outbound.OutboundError):
            raise self._failure(outcome)
        if len(outcome.body) > SMALL_BYTES:
            try:
                await self.room.enter_with(outcome)
            except outbound.OutboundError as error:
                raise self._failure(error) from None
        outcome.body = self._redacted(outcome)
        return outcome

    def _redacted(self, reply: outbound.Reply) -> bytes:
        body = self.auth.redact(reply.body)
        charset = media_type(reply.headers.get("Content-Type", ""))[1]
        if charset != "utf-8" and self.tool.credential:  # In another charset, a secret may be other bytes.
            with contextlib.suppress(LookupError, ValueError):
                text = body.decode(charset, "replace").encode(errors="replace")
                if (clean := self.auth.redact(text)) != text:
                    return clean.decode().encode(charset, "replace")
        return body

    async def _try(self, seconds: float) -> outbound.Reply | outbound.OutboundError:
        started = time.monotonic()
        outcome: outbound.Reply | outbound.OutboundError
        try:
            outcome = await self._send(started + seconds)
            self.sent, self.failed = True, outcome.status >= 500 or outcome.status in _TROUBLE
        except outbound.OutboundError as error:
            # Its frames would hold the connection's buffers, in a cycle with this one.
            outcome, error.__context__ = error.with_traceback(None), None
            self.sent |= error.sent
            self.failed = not isinstance(error, outbound.ReplyTooLarge)
        except BaseException as error:
            self.sent |= not isinstance(error, credentials.CredentialError)  # Nobody knows how far it got.
            raise
        self.tries += 1
        self.errors += self.failed
        self.slowest_ms = max(self.slowest_ms, (time.monotonic() - started - self.room.waited) * 1000)
        return outcome

    async def _send(self, ends: float) -> outbound.Reply:
        tool, request = self.tool, self.request
        trace = {"traceparent": tracing.traceparent(self.call.trace_id, self.call.pk)}
        if request is None:
            arguments, tenant_id = self.call.final_arguments, self.call.tenant_id
            seconds = ends - time.monotonic()
            return await mcp_upstream.send(
                tool, arguments, self.auth, self.room, tenant_id=tenant_id, seconds=seconds, headers=trace
            )
        request = outbound.Request(request.method, request.url, trace | request.headers, request.body)
        for _ in range(_MAX_REDIRECTS + 1):
            reply = await outbound.send(
                self.auth.apply(request), seconds=ends - time.monotonic(), max_bytes=tool.max_reply_bytes
            )
            self.sent = True
            if reply.status not in _REDIRECTS or not (request := _redirected(request, reply)):
                break
        return reply

    async def _pause_before_retry(self, outcome: outbound.Reply | outbound.OutboundError) -> float | None:
        repeatable = self.tool.is_idempotent or not self.sent
        pause = backoff.jittered(FIRST_PAUSE * 2 ** (self.tries - 1))
        if isinstance(outcome, outbound.OutboundError):
            final = isinstance(outcome, outbound.TimedOut | outbound.ReplyTooLarge)
            return pause if repeatable and not final else None
        if outcome.status == 401:
            return 0 if self.tries == 1 and await self.auth.rejected() and repeatable else None
        if repeatable and outcome.status in _TROUBLE:
            return max(pause, backoff.retry_after(outcome.headers.get("Retry-After")) or 0)
        return None

    def _failure(self, error: outbound.OutboundError) -> CallFailed:
        why = self.auth.redact(error.message.encode(errors="replace")).decode()
        if isinstance(error, outbound.ReplyTooLarge):
            advice = "Ask for less." if self.tool.is_idempotent else "The request did reach the tool."
            return CallFailed(Status.UPSTREAM_ERROR, f"{why} {advice}", code="reply_too_large")
        if self.sent and not self.tool.is_idempotent:
            return outcome_unknown(why)
        if isinstance(error, outbound.TimedOut):
            return CallFailed(Status.TIMEOUT, why)
        if self.sent:
            return CallFailed(Status.UPSTREAM_ERROR, why, code="connection_lost")
        return CallFailed(Status.UNAVAILABLE, f"{why} Nothing was sent.", code="unreachable", retry_after=1)


def _redirected(request: outbound.Request, reply: outbound.Reply) -> outbound.Request | None:
    """The request to make next, if the redirect stays within the origin. Nothing follows one that leaves it."""
    if (there := outbound.redirect_within_origin(request.url, reply)) is None:
        return None
    if request.method in ("GET", "HEAD") or reply.status in (307, 308):
        return outbound.Request(request.method, str(there), request.headers, request.body)
    if reply.status != 303:
        return None  # Fetching the new address would report a success for a write that may not have happened.
    headers = {name: value for name, value in request.headers.items() if name.lower() != "content-type"}
    return outbound.Request("GET", str(there), headers)
