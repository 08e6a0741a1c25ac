"""The HTTP exchange that webhooks and chat platforms have in common."""

from typing import Any

from django.conf import settings

from notify.adapters.base import Outcome
from reach_core import backoff, jsonio, outbound

_MAX_REPLY_BYTES = 256_000  # Chat platforms echo the message.
_SLOW_DOWN_SECONDS = 1


async def post(url: str, content: Any, headers: dict[str, str] | None = None, *, guarded: bool) -> outbound.Reply:
    """`content` is sent as JSON, unless it is bytes already."""
    body = content if isinstance(content, bytes) else jsonio.dumps(content)
    kind = "application/json" if isinstance(content, bytes) else "application/json; charset=utf-8"
    request = outbound.Request("POST", outbound.encoded(url), {"Content-Type": kind, **(headers or {})}, body)
    reply = None
    try:
        async with outbound.stream(request, seconds=settings.REACH_DELIVERY_TIMEOUT_S, guarded=guarded) as (
            response,
            _,
        ):
            reply = outbound.Reply(response.status, response.headers, b"")
            reply.body = await outbound.read(response, _MAX_REPLY_BYTES)
    except outbound.OutboundError:
        # Once the status has come, a body that is too long or is cut off does not change it.
        if reply is None:
            raise
    assert reply is not None
    return reply


def judged(reply: outbound.Reply) -> Outcome:
    """The outcome as far as the status and the headers tell."""
    outcome = Outcome(status=reply.status, response=reply.body[:2000].decode(errors="replace"))
    if not 200 <= reply.status < 300:
        outcome.error = f"The receiver answered {reply.status}."
        if 300 <= reply.status < 400:
            outcome.error += " Redirects are not followed: use the final URL."
        outcome.gone = reply.status == 410
        outcome.pause = backoff.retry_after(reply.headers.get("Retry-After"))
        if outcome.pause is None and reply.status in (429, 502, 504):
            outcome.pause = _SLOW_DOWN_SECONDS
    return outcome
