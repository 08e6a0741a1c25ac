"""The DRF routes of this app, under /api/v1/."""

from django.urls import URLPattern, URLResolver, include, path

from gateway.api import CallList

urlpatterns: list[URLPattern | URLResolver] = [
    path("calls", CallList.as_view()),
    path("", include("gateway.credentials.api")),
]
