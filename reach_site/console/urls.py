"""The routes of the pages and of their sockets."""

from typing import Any

from django.contrib.auth.views import LogoutView
from django.urls import path

from reach_site.console.signin import oidc, views
from reach_site.console.site import site

urlpatterns = [
    path("", views.front_door),
    path("login/", views.SignIn.as_view(), name="login"),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("login/oidc/", oidc.start, name="oidc-start"),
    path("login/oidc/callback/", oidc.finish, name="oidc-finish"),
    path("admin/", site.urls),
]
socket_urlpatterns: list[Any] = []
