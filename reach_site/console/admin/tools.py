from datetime import timedelta
from typing import Any

from django.contrib import admin, messages
from django.db import transaction
from django.db.models import QuerySet, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html
from redis import RedisError

from gateway import breaker
from gateway.models import RefusedValue, ToolMinute
from reach_core.errors import STORE_DOWN, Conflict, NotFound, ReachError, for_caller
from reach_site.console import paging
from reach_site.console.admin.base import ConfigAdmin, deed, page
from reach_site.console.figures import previews
from reach_site.console.figures.traffic import Traffic
from reach_site.console.site import site
from reach_site.console.templatetags.console import brief, duration, number, percent, pill
from reach_site.console.tools import synonyms, trimming, trying
from registry import audit
from registry.models import Tenant, Tool


def _open_breakers(tool_id: int | None = None) -> list[breaker.OpenBreaker]:
    try:
        return breaker.open_breakers(tool_id)
    except RedisError:
        return []  # The home page reports it.


@admin.register(Tool, site=site)
class ToolAdmin(ConfigAdmin):
    intro = "What agents can call."
    when_empty = "Import an API's description or an MCP server, or add one tool by hand."
    list_display = ["name", "state", "target", "owner", "calls", "errors"]
    list_select_related = ["tenant"]
    list_filter = ["enabled", "kind", "requires_approval", "tenant"]
    search_fields = ["name", "description", "endpoint"]
    actions = ["enable", "disable", "delete_selected"]
    sections = {
        "": ["name", "tenant", "description", "enabled"],
        "Request": ["kind", "method", "endpoint", "upstream_name", "credential", "headers", "layout"],
        "Arguments": ["request_schema", "validation", "synonyms", "fixed"],
        "Reply": ["response_schema", "trim", "cache_seconds"],
        "Safety": ["idempotent", "requires_approval", "timeout_ms", "breaker_failures", "breaker_p99_ms"],
        "Limits": ["calls_per_minute", "max_concurrency", "max_reply_bytes", "cost"],
    }

    def list_buttons(self, request: HttpRequest) -> list[dict[str, str]]:
        imports = [{"title": f"Import {kind}", "url": reverse(f"import-{kind.lower()}")} for kind in ("MCP", "OpenAPI")]
        return [*add, *imports] if (add := super().list_buttons(request)) else []

    @page("Overview")
    def show(self, request: HttpRequest, tool: Tool) -> HttpResponse:
        opened = _open_breakers(tool.pk)
        tenants = Tenant.objects.in_bulk([each.tenant_id for each in opened if each.tenant_id])
        # As a range, or PostgreSQL walks back through every call in search of a tool that used to be busy.
        calls = previews.calls().filter(tool__gte=tool.pk, tool__lte=tool.pk).order_by("-tool_id", "-pk")
        return self.render(
            request,
            "tool",
            tool,
            tool=tool,
            traffic=Traffic(tool.pk),
            breakers=[(each, tenants.get(each.tenant_id)) for each in opened],
            refused=synonyms.refused(tool),
            calls=calls.prefetch_related("tenant")[:10],
        )

    @page("Try it", operators_only=True)
    def try_it(self, request: HttpRequest, tool: Tool) -> HttpResponse:
        form, shown = trying.TryForm(tool, request.POST or None), {}
        if form.is_valid():
            try:
                shown = trying.call(request, tool, **form.cleaned_data)
            except (ReachError, *STORE_DOWN) as error:
                form.add_error(None, for_caller(error).message)
        return self.render(request, "try_it", tool, tool=tool, form=form, **shown)

    @page("Trim", operators_only=True)
    def trim(self, request: HttpRequest, tool: Tool) -> HttpResponse:
        form = trimming.TrimForm(request.POST or None, initial=tool.trim)
        rules = form.rules if form.is_valid() else tool.trim
        if form.is_valid() and "save" in request.POST:
            tool.trim = rules
            tool.save(update_fields=["trim"])
            messages.success(request, "The trim rules are saved.")
            return redirect(request.path)
        context: dict[str, Any] = {"unsaved": rules != tool.trim}
        if sample := trimming.last_reply(request, tool):
            try:
                context.update(
                    sample=sample, raw=trimming.readable(sample.body), shown=trimming.preview(tool, rules, sample)
                )
            except ReachError as error:
                messages.error(request, error.message)
        return self.render(request, "trim", tool, tool=tool, form=form, **context)

    @page()
    def history(self, request: HttpRequest, tool: Tool) -> HttpResponse:
        changes = paging.newest(request, audit.history(tool))
        return self.render(request, "history", tool, changes=changes, subject=tool, restorable=True)

    @deed
    def roll_back(self, request: HttpRequest, tool: Tool) -> str:
        wanted = request.POST.get("change", "")
        if not (change := audit.history(tool).filter(pk=int(wanted) if wanted.isdecimal() else 0).first()):
            raise NotFound("This tool has no such change.")
        audit.roll_back(tool, change)
        return "The tool is rolled back. The rollback is in its history, and can be undone too."

    @deed
    def reset_breaker(self, request: HttpRequest, tool: Tool) -> str:
        breaker.reset(tool.pk)
        audit.record("reset the breaker of", tool)
        return "The breaker is closed."

    @deed
    def use_suggested_timeout(self, request: HttpRequest, tool: Tool) -> str:
        if not (suggested := Traffic(tool.pk).day.suggested_timeout_ms):
            raise Conflict("There have been too few calls to suggest a timeout.")
        tool.timeout_ms = suggested
        tool.save(update_fields=["timeout_ms"])
        return f"The timeout is {duration(suggested)}."

    @deed
    def adopt_synonym(self, request: HttpRequest, tool: Tool) -> str:
        row = get_object_or_404(RefusedValue, tool=tool, pk=request.POST.get("refused", ""))
        if "dismiss" in request.POST:
            row.delete()
            return "Dismissed. It is listed again if it is sent again."
        synonyms.adopt(tool, row, meaning := request.POST.get("meaning", ""))
        return f"“{row.value}” now stands for “{meaning}”."

    @admin.action(description="Enable the selected tools", permissions=["change"])
    def enable(self, request: HttpRequest, tools: QuerySet[Tool], enabled: bool = True) -> None:
        with transaction.atomic():
            for tool in tools.exclude(enabled=enabled):
                tool.enabled = enabled
                tool.save(update_fields=["enabled"])
        messages.success(request, f"The tools are {'enabled' if enabled else 'disabled'}.")

    @admin.action(description="Disable the selected tools", permissions=["change"])
    def disable(self, request: HttpRequest, tools: QuerySet[Tool]) -> None:
        self.enable(request, tools, enabled=False)

    def add_figures(self, rows: list[Any]) -> None:
        minutes = ToolMinute.objects.filter(tool__in=rows, minute__gte=timezone.now() - timedelta(hours=1))
        totals = {pk: rest for pk, *rest in minutes.values_list("tool").annotate(Sum("calls"), Sum("errors"))}
        opened = {each.tool_id for each in _open_breakers()}
        for tool in rows:
            (tool.calls, tool.errors), tool.is_open = totals.get(tool.pk, (0, 0)), tool.pk in opened

    def state(self, tool: Any) -> str:
        return pill("open", "breaker open") if tool.is_open else pill("enabled" if tool.enabled else "disabled")

    @admin.display(description="request", ordering="endpoint")
    def target(self, tool: Tool) -> str:
        method = tool.method if tool.kind == Tool.Kind.HTTP else "MCP"
        address = audit.masked(tool.endpoint).partition("://")[2]
        return format_html('<span><span class="tag">{}</span> {}</span>', method, brief(address, 56))

    @admin.display(description="calls, last hour")
    def calls(self, tool: Any) -> str:
        return number(tool.calls)

    def errors(self, tool: Any) -> str:
        return percent(100 * tool.errors / tool.calls if tool.calls else None)
