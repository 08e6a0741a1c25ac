"""The outside system of the demo: an ordinary HTTP API that knows nothing of Agent-Reach."""

import secrets
from datetime import UTC, datetime, timedelta

from aiohttp import web
from aiohttp.typedefs import Handler

from reach_site.demo import sample


class Helpdesk:
    def __init__(self) -> None:
        self.token = secrets.token_urlsafe(24)
        self._messages_sent = 0
        self.app = web.Application(middlewares=[self._authenticate])
        self.app.router.add_get("/tickets", self._tickets)
        self.app.router.add_get("/kb/search", self._passages)
        self.app.router.add_post("/messages", self._message)

    @web.middleware
    async def _authenticate(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        sent = request.headers.get("Authorization", "").encode(errors="replace")
        if not secrets.compare_digest(sent, f"Bearer {self.token}".encode()):
            return web.json_response({"error": "The token is wrong."}, status=401)
        return await handler(request)

    async def _tickets(self, request: web.Request) -> web.Response:
        now = datetime.now(UTC)
        since = now - timedelta(days=int(request.query.get("days", 365)))
        filters = {name: request.query[name] for name in ("state", "priority") if name in request.query}
        found = [
            ticket
            for ticket in sample.tickets(now)
            if datetime.fromisoformat(ticket["opened_at"]) >= since and filters.items() <= ticket.items()
        ]
        return web.json_response({"total": len(found), "tickets": found})

    async def _passages(self, request: web.Request) -> web.Response:
        return web.json_response({"passages": sample.passages(request.query["query"])})

    async def _message(self, request: web.Request) -> web.Response:
        self._messages_sent += 1
        return web.json_response({"id": f"M-{self._messages_sent}", "to": (await request.json())["to"]}, status=201)
