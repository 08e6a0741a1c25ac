"""The DRF routes of this app, under /api/v1/."""

from django.urls import path

from dispatch.api import TaskList

urlpatterns = [path("tasks", TaskList.as_view())]
