"""The DRF routes of this app, under /api/v1/."""

from django.urls import URLPattern

urlpatterns: list[URLPattern] = []
