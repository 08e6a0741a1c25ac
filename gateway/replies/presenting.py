"""Shape a reply without holding up the event loop, and keep what was left out for paging."""

import asyncio
import functools
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from uuid import UUID

import msgspec
from redis import RedisError

from gateway.replies import store
from gateway.replies.room import Room
from gateway.replies.selecting import check_select
from gateway.replies.shaping import Kept, Presented, shape, shape_page
from reach_core import tokens
from reach_core.errors import InvalidRequest, NotFound
from registry.models import Tool

logger = logging.getLogger(__name__)

KEEP_SECONDS = 15 * 60
_INLINE_BYTES = 256_000
_STORE_SECONDS = 3

# Large replies take turns, since each is many times its size once decoded. Selects do not queue behind them.
_large = ThreadPoolExecutor(max_workers=1, thread_name_prefix="reach-large-replies")
_small = ThreadPoolExecutor(max_workers=4, thread_name_prefix="reach-replies")
_storing = asyncio.Semaphore(8)  # Each makes two more copies of its reply.


async def _aside(work: Callable[[], Presented], size: int) -> Presented:
    return await asyncio.get_running_loop().run_in_executor(_large if size > 2_000_000 else _small, work)


async def present(
    tool: Tool,
    body: bytes,
    content_type: str,
    *,
    call_id: UUID,
    owner: str,
    select: str | None = None,
    max_tokens: int | None = None,
) -> Presented:
    """Only `owner` can read more. It names the tenant, among whom the store is shared fairly."""
    work = functools.partial(shape, tool, body, content_type, select=select, max_tokens=max_tokens)
    inline = len(body) <= _INLINE_BYTES and not select and tokens.is_loaded()
    shown = work() if inline else await _aside(work, len(body))
    if rest := shown.rest:
        shown.rest = None
        try:
            async with asyncio.timeout(_STORE_SECONDS):
                stored = await _store(owner, call_id, *rest)
        except (RedisError, OSError) as error:
            logger.warning("A trimmed reply could not be stored: %r", error)
            stored = False
        if shown.trimmed and stored:
            _explain(shown.trimmed, call_id)
        elif shown.trimmed:
            shown.trimmed["next_offset"] = None
            shown.warnings.append("The rest of this reply could not be stored, so it cannot be paged.")
    return shown


async def present_error(tool: Tool, body: bytes, content_type: str, *, max_tokens: int | None = None) -> Presented:
    """The body of a failed call. It never raises, and nothing is stored."""
    work = functools.partial(shape, tool, body, content_type, max_tokens=max_tokens, error=True)
    shown = work() if len(body) <= _INLINE_BYTES and tokens.is_loaded() else await _aside(work, len(body))
    shown.rest = None
    if shown.trimmed:
        shown.trimmed["next_offset"] = None
    return shown


async def _store(owner: str, call_id: UUID, kept: Kept, text: bytes) -> bool:
    async with _storing:
        return await store.put(owner, _key(owner, call_id), b"%s\n%s" % (msgspec.json.encode(kept), text), KEEP_SECONDS)


def _key(owner: str, call_id: UUID) -> str:
    return f"reply:{owner}:{call_id}"


async def read_more(
    call_id: UUID,
    *,
    owner: str,
    select: str | None = None,
    offset: int | None = 0,
    max_tokens: int | None = None,
    whole: tuple[Kept, bytes] | None = None,
) -> Presented:
    """Whole records from `offset`. A `select` replaces the call's own, and sees the whole reply.

    A reply that was not trimmed is not in the store, and is passed as `whole`.
    """
    if offset and offset < 0:
        raise InvalidRequest("`offset` cannot be negative.")
    if select:
        check_select(select)
    with Room() as room:
        kept, text = whole or await _stored(call_id, owner, room)
        shown = await _aside(functools.partial(shape_page, kept, text, select, offset, max_tokens), len(text))
    if shown.trimmed:
        if (select := select or kept.select) and "too_large" in shown.trimmed:
            shown.trimmed["too_large"] = f"{select} | {shown.trimmed['too_large']}"
        _explain(shown.trimmed, call_id)
    return shown


async def _stored(call_id: UUID, owner: str, room: Room) -> tuple[Kept, bytes]:
    if (found := await store.get(_key(owner, call_id), room)) is None:
        message = f"The rest of this call's reply is gone: it is kept for up to {KEEP_SECONDS // 60} minutes."
        raise NotFound(message, code="reply_expired")
    head, _, text = found.partition(b"\n")
    return msgspec.json.decode(head, type=Kept), text


async def stored_reply(call_id: UUID, *, owner: str) -> bytes | None:
    """All that is kept of a trimmed reply, as JSON."""
    with Room() as room:
        found = await store.get(_key(owner, call_id), room)
    return found and found.partition(b"\n")[2]


def _explain(trimmed: dict[str, Any], call_id: UUID) -> None:
    ways = []
    if (offset := trimmed["next_offset"]) is not None:
        ways.append(f"offset={offset} for {'the next' if offset else 'whole'} {trimmed['unit']}")
    if "too_large" in trimmed:
        ways.append("select=<too_large> for all of this one")
    elif trimmed["left_out"] or ways:
        ways.append("select=<JMESPath> for chosen parts")
    if ways:
        trimmed["more"] = f"Read /api/v1/calls/{call_id}/data with {', or '.join(ways)}."
