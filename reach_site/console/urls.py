"""The routes of the pages and of their sockets."""

from django.contrib.auth.views import LogoutView
from django.urls import path

from reach_site.console import admin, home
from reach_site.console.board.consumer import BoardConsumer
from reach_site.console.board.views import board
from reach_site.console.signin import oidc, views
from reach_site.console.site import site
from reach_site.console.tools import importing

_IMPORT = "admin/registry/tool/import/"
staff = site.admin_view

urlpatterns = [
    path("", views.front_door),
    path("login/", views.SignIn.as_view(), name="login"),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("login/oidc/", oidc.start, name="oidc-start"),
    path("login/oidc/callback/", oidc.finish, name="oidc-finish"),
    path("board/", staff(board), name="board"),
    path("admin/", staff(home.home)),
    path("admin/find/", staff(home.find), name="find"),
    path("admin/approvals/", staff(admin.calls.awaiting_decisions), name="approvals"),
    path(f"{_IMPORT}openapi/", staff(importing.name_source), {"source": importing.OpenApiSource}, "import-openapi"),
    path(f"{_IMPORT}mcp/", staff(importing.name_source), {"source": importing.McpSource}, "import-mcp"),
    path(f"{_IMPORT}progress/", staff(importing.progress), name="import-progress"),
    path(f"{_IMPORT}<slug:import_id>/", staff(importing.preview), name="import-preview"),
    path("admin/", site.urls),
]
socket_urlpatterns = [path("ws/board", BoardConsumer.as_asgi())]  # type: ignore[arg-type]
