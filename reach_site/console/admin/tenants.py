from datetime import timedelta
from typing import Any

from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from unfold.admin import TabularInline

from dispatch.models import Task
from gateway import spending
from gateway.models import Call
from reach_core.ids import first_id_at
from reach_site.console.admin.base import ConfigAdmin, page, without_popups
from reach_site.console.figures import load, previews
from reach_site.console.site import site
from reach_site.console.templatetags.console import pill, share
from registry.models import Tenant, Tool, ToolLimit


class Limits(TabularInline):
    model = ToolLimit
    verbose_name, verbose_name_plural = "limit on one tool", "limits on single tools"
    extra = 0
    hide_title = True
    autocomplete_fields = ["tool"]

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        return without_popups(super().formfield_for_dbfield(db_field, request, **kwargs))


@admin.register(Tenant, site=site)
class TenantAdmin(ConfigAdmin):
    intro = "The customers or teams whose tasks, credentials and endpoints are kept apart."
    when_empty = "Every task belongs to a tenant. One is enough to start."
    list_display = ["name", "state", "running_tasks", "waiting_tasks", "spent_this_month"]
    search_fields = ["name"]
    sections = {"": ["name", "enabled"], "Quota": list(Tenant.QUOTA_FIELDS)}
    inlines = [Limits]

    @page("Overview")
    def show(self, request: HttpRequest, tenant: Tenant) -> HttpResponse:
        spent = self.add_figures([tenant])
        by_tool = {tool: cost for (owner, tool), cost in spent.items() if owner == tenant.pk and tool}
        limits = {limit.tool_id: limit for limit in tenant.tool_limits.all()}
        tools = Tool.objects.filter(pk__in=[*by_tool, *limits]).only("name")
        last_minute = Call.objects.filter(tenant=tenant, pk__gte=first_id_at(timezone.now() - timedelta(minutes=1)))
        return self.render(
            request,
            "tenant",
            tenant,
            tenant=tenant,
            calls=last_minute.count(),
            tools=[(tool, by_tool.get(tool.pk, 0), limits.get(tool.pk) or ToolLimit()) for tool in tools],
            tasks=previews.tasks().filter(tenant=tenant).prefetch_related("tenant").order_by("-pk")[:10],
        )

    def add_figures(self, rows: list[Any]) -> Any:
        running, waiting, spent = load.running_by_tenant(), load.waiting_by_tenant(), spending.spent_this_month()
        for tenant in rows:
            tenant.running, tenant.waiting = running[tenant.pk], waiting[tenant.pk]
            tenant.spent = spent.get((tenant.pk, None), 0)
        return spent

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        # Django would load and list every one of them.
        if Task.objects.filter(tenant__in=objs).exists():
            return (
                [],
                {},
                set(),
                ["Its tasks. Disable the tenant instead, which refuses its keys and keeps its history."],
            )
        return super().get_deleted_objects(objs, request)

    def state(self, tenant: Tenant) -> str:
        return pill("enabled" if tenant.enabled else "disabled")

    def running_tasks(self, tenant: Any) -> str:
        return share(tenant.running, tenant.max_running_tasks)

    def waiting_tasks(self, tenant: Any) -> str:
        return share(tenant.waiting, tenant.max_pending_tasks)

    def spent_this_month(self, tenant: Any) -> str:
        return share(tenant.spent, tenant.cost_per_month, "money")
