"""An agent's silence counts against it only while it could have reached us.

Web processes keep one row up to date. After an outage of them all, or of the database, no instance goes offline and
no stream times out until agents have had a whole heartbeat timeout to report.
"""

import asyncio
import contextlib
import contextvars
import time
from datetime import datetime, timedelta

from django.conf import settings
from django.utils import timezone

from dispatch.models import Pulse
from reach_core import db, rows, runtime
from reach_core.errors import STORE_DOWN

_beating: asyncio.Task[None] | None = None


def _longest_gap() -> timedelta:
    return timedelta(seconds=max(2, settings.REACH_HEARTBEAT_TIMEOUT_S / 3))


def reachable_throughout(now: datetime) -> bool:
    """Whether agents could reach a web process for all of the last heartbeat timeout."""
    timeout = timedelta(seconds=settings.REACH_HEARTBEAT_TIMEOUT_S)
    return Pulse.objects.filter(since__lte=now - timeout, until__gte=now - _longest_gap()).exists()


def beat() -> None:
    now = timezone.now()
    pulse = rows.locked([Pulse(id=1, since=now, until=now)])[1]
    if now - pulse.until > _longest_gap():
        pulse.since = now
    pulse.until = max(pulse.until, now)
    rows.update([pulse], ["since", "until"])


async def _keep_beating() -> None:
    last = float("-inf")
    while not runtime.stopping.is_set():
        if time.monotonic() - last >= _longest_gap().total_seconds() / 4:
            last = time.monotonic()
            with contextlib.suppress(*STORE_DOWN):
                await db.run(db.committed, beat)
        await asyncio.sleep(0.5)


@runtime.on_start
async def _start() -> None:
    global _beating
    _beating = asyncio.create_task(_keep_beating(), context=contextvars.Context())


@runtime.on_close
async def _stop() -> None:
    if _beating is not None:
        _beating.cancel()
