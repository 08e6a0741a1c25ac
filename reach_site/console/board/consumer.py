"""The board's socket. It sends whole snapshots, so a viewer who reconnects has nothing to catch up on.

A hint makes it look again, at most four times a second, and less often if looking is slow. With no viewer,
nothing runs. With no change, it looks every five seconds and sends only a sign of life.
"""

import asyncio
import contextlib
import time
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings
from django.contrib import auth
from django.http import HttpRequest
from django.http.cookie import parse_cookie

from dispatch import topics
from reach_core import db, hints, jsonio, runtime, shapes
from reach_core.errors import STORE_DOWN, InvalidRequest
from reach_site.console.board import snapshots

PAUSE_SECONDS = 0.25
IDLE_SECONDS = 5.0
RECHECK_SECONDS = 10.0
SIGNED_OUT, BAD_VIEW = 4401, 4400


def _rest_after(took: float, worked: float) -> float:
    """One viewer uses a fifth of a processor and holds a thread for half of the time, at most.

    In a busy process a look mostly waits its turn. To rest in proportion to that would stall the board just
    when there is most to see.
    """
    return min(IDLE_SECONDS, max(PAUSE_SECONDS, took, 4 * worked))


def _look(view: snapshots.View) -> tuple[dict[str, Any], float]:
    """A snapshot, and the processor time that it took."""
    started = time.thread_time()
    return snapshots.take(view), time.thread_time() - started


def _is_staff(session_key: str) -> bool:
    request = HttpRequest()
    request.session = import_module(settings.SESSION_ENGINE).SessionStore(session_key)
    return auth.get_user(request).is_staff


class BoardConsumer(AsyncWebsocketConsumer):
    channel_layer_alias = ""  # Hints reach it through the process's one channel.
    _pushing: asyncio.Task[None] | None = None
    _next_look = 0.0
    _admitted = False

    async def connect(self) -> None:
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in self.scope["headers"]}
        # Cookies go to every port of a host, so the whole origin must be ours.
        origin = headers.get("origin", "").partition("://")[2]
        if not origin or origin not in (headers.get("host"), urlsplit(settings.REACH_PUBLIC_URL).netloc):
            await self.close()
            return
        self._session_key = parse_cookie(headers.get("cookie", "")).get(settings.SESSION_COOKIE_NAME, "")
        await self.accept()
        self._checked_at = float("-inf")
        self._admitted = await self._still_allowed()

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        """Each message says what to show from now on."""
        if not self._admitted:
            return
        try:
            view = shapes.convert(jsonio.loads(text_data or ""), snapshots.View)
        except (ValueError, InvalidRequest):
            await self.close(BAD_VIEW)
            return
        await self.disconnect(0)
        self._next_look = min(self._next_look, time.monotonic() + PAUSE_SECONDS)  # Someone is waiting for this.
        self._pushing = runtime.spawn(self._push(view))

    async def disconnect(self, code: int) -> None:
        if self._pushing:
            self._pushing.cancel()

    async def _still_allowed(self) -> bool:
        if time.monotonic() - self._checked_at > RECHECK_SECONDS:
            if not await db.run(_is_staff, self._session_key):
                await self.close(SIGNED_OUT)
                return False
            self._checked_at = time.monotonic()
        return True

    async def _push(self, view: snapshots.View) -> None:
        shown: Any = None
        watched = [topics.ANY_TASK, *([topics.task(view.task)] if view.task else [])]
        with hints.Watch(*watched, every=IDLE_SECONDS) as looks:
            async for _ in looks:
                await asyncio.sleep(self._next_look - time.monotonic())
                started, worked = time.monotonic(), 0.0
                # Without a store the viewer hears nothing, and so shows that it is stale. OSError means it has left.
                with contextlib.suppress(*STORE_DOWN, OSError):
                    if not await self._still_allowed():
                        return
                    snapshot, worked = await db.run(_look, view)
                    await self.send(
                        jsonio.dumps({"now": time.time(), **({} if snapshot == shown else snapshot)}).decode()
                    )
                    shown = snapshot
                took = time.monotonic() - started
                self._next_look = time.monotonic() + _rest_after(took, worked)
