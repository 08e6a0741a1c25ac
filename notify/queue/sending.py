"""A worker's part: keep as many attempts in flight as the lanes' shares allow."""

import asyncio
import contextlib
import dataclasses
import logging
import re
import time

from django.conf import settings
from django.utils import timezone

from notify import adapters
from notify.adapters.base import Outcome
from notify.models import Endpoint
from notify.queue import claiming, lanes, pacing, recording
from reach_core import crypto, db, outbound, runtime
from reach_core.batching import shared_commits
from reach_core.errors import STORE_DOWN, ReachError
from reach_core.jobs import job

logger = logging.getLogger(__name__)

_MAX_TEXT = 1000
_load = lanes.Load()
_record = shared_commits(recording.record).submit


@job(every=2)
async def deliver() -> float | None:
    """Start what is due, and return the seconds until more will be."""
    heads = await db.run(lanes.heads)
    now = timezone.now()
    waits = {head.lane: (head.due_at - now).total_seconds() for head in heads if head.due_at and head.due_at > now}
    waits |= await pacing.paused([head.lane for head in heads if head.lane not in waits])
    ready = {head.lane: head for head in heads if head.lane not in waits}
    room = _load.share_out(ready.values())
    for lane in list(room):
        if (rates := adapters.named(ready[lane].channel).rates) and (wait := await pacing.take(lane, rates)):
            waits[lane] = wait
            del room[lane]
    if not room:
        return min(waits.values(), default=None)
    for claim in await db.run(claiming.claim, room):
        _load.change(claim.delivery, +1)
        runtime.spawn(_attempt(claim))
    return 0


async def _attempt(claim: claiming.Claim) -> None:
    try:
        started_at, started = timezone.now(), time.monotonic()
        outcome = _storable(await _send(claim), claim.to)
        report = recording.Report(claim.delivery, outcome, started_at, round((time.monotonic() - started) * 1000))
        await _record(report)
        if outcome.pause:
            await pacing.pause(claim.delivery.lane, outcome.pause)
    except STORE_DOWN as error:
        logger.warning("Delivery %s cannot reach a store, and may be sent again: %s", claim.delivery.pk, error)
    finally:
        _load.change(claim.delivery, -1)
        deliver.poke()


async def _send(claim: claiming.Claim) -> Outcome:
    adapter = claim.to.adapter if isinstance(claim.to, Endpoint) else adapters.named(claim.delivery.channel)
    try:
        if (seconds := claim.deadline - time.monotonic()) <= 0:
            raise TimeoutError
        async with asyncio.timeout(seconds):
            return await adapter.send(claim.message, claim.to)
    except TimeoutError:
        return Outcome(f"No answer within {settings.REACH_DELIVERY_TIMEOUT_S:g} s.")
    except (outbound.OutboundError, ReachError) as error:
        return Outcome(error.message)
    except STORE_DOWN:
        return Outcome("The server could not reach its database or Redis.")
    except Exception:
        logger.exception("Delivery %s failed", claim.delivery.pk)
        return Outcome("The server failed. The cause is in its log.")


def _storable(outcome: Outcome, to: object) -> Outcome:
    """Error pages often quote the URL that was asked for, and PostgreSQL stores neither NUL nor half a character."""
    full = shown = ""
    with contextlib.suppress(crypto.UnreadableSecret):  # Then nothing was sent, and the outcome says why.
        if isinstance(to, Endpoint):
            full, shown = to.full_url, to.url
        elif isinstance(to, dict) and "hidden_url" in to:
            full, shown = crypto.decrypt(to["hidden_url"]), to["url"]
    hidden = {word for word in re.findall(r"[\w%-]{8,}", full) if word not in shown}

    def cleaned(text: str) -> str:
        for word in hidden:
            text = text.replace(word, "…")
        return text[:_MAX_TEXT].replace("\0", "").encode(errors="replace").decode()

    return dataclasses.replace(outcome, error=cleaned(outcome.error), response=cleaned(outcome.response))
