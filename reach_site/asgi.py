"""The web process: hot routes first, then Django; WebSockets through Channels."""

import os
from importlib import import_module
from typing import Any

from channels.routing import ProtocolTypeRouter, URLRouter
from django.core.asgi import get_asgi_application
from django.urls import re_path
from django.utils.module_loading import autodiscover_modules

from reach_core import runtime
from reach_core.hot.messages import Receive, Scope, Send
from reach_core.hot.router import HotRouter


async def _lifespan(scope: Scope, receive: Receive, send: Send) -> None:
    await receive()
    await runtime.start()
    await send({"type": "lifespan.startup.complete"})
    await receive()
    await runtime.close()
    await send({"type": "lifespan.shutdown.complete"})


async def _no_such_socket(scope: Scope, receive: Receive, send: Send) -> None:
    await receive()
    await send({"type": "websocket.close"})


def _build() -> Any:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "reach_site.settings")
    django: Any = get_asgi_application()

    # These need the models, and so cannot be imported before Django is set up.
    autodiscover_modules("hot_api")
    authenticate = import_module("dispatch.callers").authenticate
    sockets: list[Any] = [
        *import_module("notify.socket_urls").urlpatterns,
        *import_module("reach_site.console.urls").socket_urlpatterns,
        re_path("", _no_such_socket),  # type: ignore[arg-type]
    ]
    return ProtocolTypeRouter(
        {"http": HotRouter(authenticate, django), "websocket": URLRouter(sockets), "lifespan": _lifespan}
    )


application = _build()
