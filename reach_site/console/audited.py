"""Which models the audit log watches, and who is acting in a request."""

from collections.abc import Callable

from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse

from notify.models import Bot, Endpoint
from registry import audit
from registry.models import (
    Agent,
    Change,
    Credential,
    Invitation,
    Key,
    Member,
    Route,
    RouteTarget,
    Tenant,
    Tool,
    ToolLimit,
)


def watch_all() -> None:
    for model in (Tenant, Agent, Credential, ToolLimit, Route, RouteTarget, Bot, Invitation, Member):
        audit.watch(model)
    audit.watch(Tool, restorable=True)
    audit.watch(Endpoint, also=["hidden_url"])
    audit.watch(Key, also=["revoked_at"])
    audit.watch(User, ignore=["last_login", "date_joined"], hidden=["password"])


def middleware(respond: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    def attribute(request: HttpRequest) -> HttpResponse:
        if request.path.startswith("/api/"):
            acting = audit.acting(lambda: _key_name(request), Change.Door.API)
        else:
            door = Change.Door.PORTAL if request.path.startswith("/portal/") else Change.Door.ADMIN
            acting = audit.acting(lambda: request.user.get_username() or "visitor", door)
        with acting:
            return respond(request)

    return attribute


def _key_name(request: HttpRequest) -> str:
    """The prefix by which lists show the key. The view has checked the key before it changes anything."""
    return f"key {request.headers.get('Authorization', '').partition(' ')[2].strip()[:9]}…"
