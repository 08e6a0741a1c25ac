from django.http import HttpRequest, HttpResponse

from reach_site.console.site import site
from registry.models import Agent, Tenant

_COLUMNS = [
    ("waiting", "Waiting", "plain", "pending"),
    ("running", "Running", "busy", "running"),
    ("succeeded", "Succeeded", "good", "succeeded"),
    ("failed", "Failed or cancelled", "bad", "failed"),
]


def board(request: HttpRequest) -> HttpResponse:
    agents = Agent.objects.order_by("name").values_list("name", flat=True).distinct()
    return site.page(
        request, "console/board.html", "Live board", tenants=Tenant.objects.all(), agents=agents, columns=_COLUMNS
    )
