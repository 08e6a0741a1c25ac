from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse

from gateway.mcp_upstream import watching
from gateway.models import McpServer
from reach_core import runtime
from reach_core.errors import ReachError
from reach_site.console.admin.base import deed, page
from reach_site.console.admin.listing import HistoryAdmin
from reach_site.console.site import site


@admin.register(McpServer, site=site)
class McpServerAdmin(HistoryAdmin):
    table = "mcp_servers"
    when_empty = "A server is listed, and watched for changes, shortly after its tools are imported."

    def listed(self) -> QuerySet[Any]:
        return McpServer.objects.defer("offered").select_related("tenant")

    @page()
    def show(self, request: HttpRequest, server: McpServer) -> HttpResponse:
        try:
            plan = watching.pending(server)
        except ReachError:
            plan = None  # The check met the same, and `problem` says so.
        changes = (
            [each for each in plan.changes if each.verb == "created" or watching.needs_review(each)] if plan else []
        )
        context: dict[str, Any] = {"changes": changes, "plan": plan, "fingerprint": watching.fingerprint(server)}
        return self.render(request, "mcp_server", server, server=server, **context)

    @deed
    def check_now(self, request: HttpRequest, server: McpServer) -> str:
        runtime.run(watching.check(server))
        return "The server has been checked."

    @deed
    def accept(self, request: HttpRequest, server: McpServer) -> str:
        plan = watching.accept(server, request.POST.get("fingerprint", ""), request.POST.getlist("chosen"))
        return f"Accepted: {plan.summary}."
