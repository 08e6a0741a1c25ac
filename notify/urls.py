"""The DRF routes of this app, under /api/v1/."""

from django.urls import path
from rest_framework.routers import SimpleRouter

from notify.api import views

_router = SimpleRouter(trailing_slash=False)
_router.register("endpoints", views.Endpoints)
_router.register("deliveries", views.Deliveries)

urlpatterns = [
    *_router.urls,
    path("callback-secret", views.CallbackSecretView.as_view()),
    path("callback-secret/rotate", views.CallbackSecretRotation.as_view()),
]
