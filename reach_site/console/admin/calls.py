from typing import Any

from django.contrib import admin
from django.db.models import Q, QuerySet, prefetch_related_objects
from django.http import HttpRequest, HttpResponse

from gateway import approvals
from gateway.models import Call
from reach_site.console.admin.base import deed, page
from reach_site.console.admin.listing import Filters, HistoryAdmin, any_of, any_row, exactly
from reach_site.console.figures import previews, problems
from reach_site.console.site import site
from registry import audit
from registry.models import Tool


class CallFilters(Filters):
    status = any_of("Status", [("failed", "Any failure"), *Call.Status.choices])
    tool = any_row("Tool", Tool.objects.only("name"))
    session_id = exactly("Session id")
    trace_id = exactly("Trace id")

    def alternatives(self, name: str, value: Any) -> list[Q]:
        if (name, value) == ("status", "failed"):
            return [Q(status=status) for status in Call.FAILED]
        return super().alternatives(name, value)


@admin.register(Call, site=site)
class CallAdmin(HistoryAdmin):
    filters = CallFilters
    table = "calls"
    when_empty = "Every tool call is listed here, refused ones too."

    def listed(self) -> QuerySet[Any]:
        return previews.calls().prefetch_related("tenant")

    @page()
    def show(self, request: HttpRequest, call: Call) -> HttpResponse:
        prefetch_related_objects([call], "tenant", "tool", "agent")  # Each may have been deleted since.
        return self.render(request, "call", call, call.tool_name, call=call, cost=call.cost_micros / 1e6)

    @deed
    def approve(self, request: HttpRequest, call: Call) -> str:
        audit.record("approved", approvals.approve(call.pk, by=request.user.get_username()))
        return f"Approved. A worker sends the call to {call.tool_name} now."

    @deed
    def reject(self, request: HttpRequest, call: Call) -> str:
        reason = request.POST.get("reason", "")[:500]
        audit.record("rejected", approvals.reject(call.pk, by=request.user.get_username(), reason=reason))
        return "Rejected. Nothing was sent, and the agent is told."

    @deed
    def settle(self, request: HttpRequest, call: Call) -> str:
        took_effect = request.POST.get("took_effect") != "no"
        settled = approvals.settle(call.pk, by=request.user.get_username(), took_effect=took_effect)
        audit.record("settled", settled, took_effect=took_effect)
        return "Recorded. It is not sent again." if took_effect else "Recorded. The agent may send it again."


def awaiting_decisions(request: HttpRequest) -> HttpResponse:
    oldest = [
        problems.undecided(status).prefetch_related("tenant", "tool").order_by("pk")[:25]
        for status in (Call.Status.AWAITING_APPROVAL, Call.Status.OUTCOME_UNKNOWN)
    ]
    calls, may_operate = [*oldest[0], *oldest[1]], request.user.has_perm("gateway.change_call")
    return site.page(request, "console/approvals.html", "Approvals", calls=calls, may_operate=may_operate)
