"""The one way out. Every request has a total deadline and a cap on decoded bytes, keeps no cookie and
follows no redirect. A tenant's URL is `guarded`: it connects only to allowed addresses.

aiohttp is used directly: going through httpx costs about four times the CPU for each request.
Callers bound their own concurrency, per tool or per endpoint, so one that hangs cannot use up another's
connections to the same host.
"""

from reach_core.outbound.bodies import MAX_REPLY_BYTES, Spool, read
from reach_core.outbound.client import (
    Reply,
    Request,
    check_address,
    encoded,
    redirect_within_origin,
    resolver,
    send,
    stream,
)
from reach_core.outbound.errors import AddressRefused, OutboundError, ReplyTooLarge, TimedOut

__all__ = [
    "MAX_REPLY_BYTES",
    "AddressRefused",
    "OutboundError",
    "Reply",
    "ReplyTooLarge",
    "Request",
    "Spool",
    "TimedOut",
    "check_address",
    "encoded",
    "read",
    "redirect_within_origin",
    "resolver",
    "send",
    "stream",
]
