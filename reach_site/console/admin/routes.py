from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from unfold.admin import TabularInline

from reach_site.console.admin.base import ConfigAdmin, page, without_popups
from reach_site.console.figures import splits
from reach_site.console.site import site
from reach_site.console.templatetags.console import NOTHING, pill
from registry.models import Route, RouteTarget


class Targets(TabularInline):
    model = RouteTarget
    verbose_name, verbose_name_plural = "target", "targets"
    extra = 0
    hide_title = True

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        return without_popups(super().formfield_for_dbfield(db_field, request, **kwargs))


def _percentages(values: list[float | None]) -> str:
    return " / ".join(f"{value:.0f}%" for value in values if value is not None) or NOTHING


@admin.register(Route, site=site)
class RouteAdmin(ConfigAdmin):
    intro = "How the tasks that need a skill are spread over agents."
    when_empty = "Without a route, a task goes to the least loaded agent that has its skills."
    list_display = ["name", "state", "skill", "owner", "strategy", "agents", "intended", "actual"]
    list_select_related = ["tenant"]
    search_fields = ["name", "skill"]
    inlines = [Targets]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Route]:
        return super().get_queryset(request).prefetch_related("targets__agent")

    @page("Overview")
    def show(self, request: HttpRequest, route: Route) -> HttpResponse:
        [shares] = splits.of_routes([route])
        return self.render(request, "route", route, route=route, shares=shares, sample=splits.SAMPLE)

    def add_figures(self, rows: list[Any]) -> None:
        for route, shares in zip(rows, splits.of_routes(rows), strict=True):
            route.shares = shares

    def state(self, route: Route) -> str:
        return pill("enabled" if route.enabled else "disabled")

    def agents(self, route: Any) -> str:
        return " / ".join(share.agent_name for share in route.shares) or "Any with the skill"

    def intended(self, route: Any) -> str:
        return _percentages([share.intended for share in route.shares])

    def actual(self, route: Any) -> str:
        return _percentages([share.actual for share in route.shares])
