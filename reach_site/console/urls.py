"""The routes of the pages and of their sockets."""

from typing import Any

from django.contrib import admin
from django.urls import path

urlpatterns = [path("admin/", admin.site.urls)]
socket_urlpatterns: list[Any] = []
