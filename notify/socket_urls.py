"""The WebSocket routes of this app."""

from typing import Any

from django.urls import path

from notify.sockets.consumers import InboxSocket, TaskSocket

urlpatterns: list[Any] = [
    path("ws/tasks/<str:task_id>", TaskSocket.as_asgi()),  # type: ignore[arg-type]
    path("ws/inbox", InboxSocket.as_asgi()),  # type: ignore[arg-type]
]
