"""Importing tools: name a source, preview and choose, then save. The source waits in Redis between the steps."""

import hashlib
import secrets
import time
from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.auth.decorators import permission_required
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.utils.http import urlencode

from gateway import imports, mcp_upstream, openapi
from reach_core import documents, jsonio
from reach_core.errors import Conflict, ReachError
from reach_site.console.admin.listing import any_of, exactly
from reach_site.console.fields import Lines
from reach_site.console.site import site
from reach_site.console.tools import stash
from registry.models import Tenant
from registry.models.base import validate_http_url

_may_import = permission_required("registry.add_tool", raise_exception=True)


class McpSource(forms.Form):
    heading = "Import an MCP server"

    url = forms.CharField(
        label="URL", validators=[validate_http_url], help_text="The server's Streamable HTTP address."
    )
    name = forms.CharField(
        label="Prefix", help_text="Tools are named prefix.operation. Use it again later to take up changes."
    )
    tenant = forms.ModelChoiceField(Tenant.objects.all(), required=False, empty_label="All tenants")
    credential = forms.CharField(required=False, help_text="The name of the credential that calls carry.")

    def read(self) -> bytes:
        return b""


class OpenApiSource(McpSource):
    heading = "Import an OpenAPI description"
    field_order = ["url", "file"]

    url = forms.CharField(label="URL", required=False, help_text="Of a Swagger 2.0 or OpenAPI 3 file, in JSON or YAML.")
    file = forms.FileField(label="Or a file", required=False)
    base_url = forms.CharField(label="Base URL", required=False, help_text="Replaces the server that the file names.")
    without = Lines(label="Parameters to leave out", required=False, help_text="Such as one that the credential fills.")

    def clean(self) -> None:
        if not self.errors and bool(self.cleaned_data["url"]) == bool(self.cleaned_data["file"]):
            raise ValidationError("Give either a URL or a file.")

    def read(self) -> bytes:
        """As JSON, which is quicker than YAML to read again at each step."""
        values, file = self.cleaned_data, self.cleaned_data.pop("file")
        description = openapi.load(file.read(documents.MAX_BYTES + 1)) if file else openapi.fetch(values["url"])
        values["url"] = description.url
        return jsonio.dumps(description.document)


class Narrowing(forms.Form):
    name = exactly("Name contains")

    def __init__(self, data: Any, description: openapi.Description) -> None:
        super().__init__(data)
        methods = sorted({operation.method for operation in description.operations})
        self.fields["tag"] = any_of("Tag", zip(description.tags, description.tags, strict=True))
        self.fields["method"] = any_of("Method", zip(methods, methods, strict=True))

    def selection(self) -> openapi.Selection:
        chosen = {name: [value] for name, value in self.cleaned_data.items() if value} if self.is_valid() else {}
        names = [f"*{name}*" for name in chosen.get("name", [])]
        return openapi.Selection(chosen.get("tag", []), chosen.get("method", []), names)


def _page(request: HttpRequest, template: str, title: str, **context: Any) -> HttpResponse:
    section = {"title": "Tools", "url": reverse("admin:registry_tool_changelist")}
    return site.page(request, f"console/{template}.html", title, section=section, **context)


@_may_import
def name_source(request: HttpRequest, source: type[McpSource]) -> HttpResponse:
    form = source(request.POST or None, request.FILES or None, initial=request.GET.dict())
    if form.is_valid():
        try:
            imports.check_prefix(form.cleaned_data["name"])
            body, tenant = form.read(), form.cleaned_data["tenant"]
            facts = {**form.cleaned_data, "tenant": tenant and tenant.pk, "id": secrets.token_hex(8)}
            stash.put(request, "import", facts, body)
            return redirect("import-preview", facts["id"])
        except ReachError as error:
            form.add_error(None, error.message)
    return _page(request, "import_source", form.heading, form=form)


@_may_import
def preview(request: HttpRequest, import_id: str) -> HttpResponse:
    facts, body = stash.get(request, "import")
    if facts.get("id") != import_id:
        messages.error(request, f"A preview lasts {stash.MINUTES} minutes, or until you begin another. Start again.")
        return redirect("admin:registry_tool_changelist")
    again = reverse("import-openapi" if body else "import-mcp")
    given = {name: facts.get(name) or "" for name in ("url", "name", "tenant", "credential", "base_url")}
    context: dict[str, Any] = {"again": f"{again}?{urlencode(given)}"}
    try:
        plan = _plan(request, facts, body, context)
        if request.method == "POST":
            return _save(request, plan, facts["name"], context.get("fingerprint", ""))
    except ReachError as error:
        context["problem"] = error.message
    return _page(request, "import_preview", f"Import as {facts['name']}", **context)


def _plan(request: HttpRequest, facts: dict[str, Any], body: bytes, context: dict[str, Any]) -> imports.Plan:
    tenant = get_object_or_404(Tenant, pk=facts["tenant"]) if facts["tenant"] else None
    if body:
        description = openapi.load(body, facts["url"])
        narrowing = context["narrowing"] = Narrowing(request.GET, description)
        options = {name: facts[name] or None for name in ("base_url", "credential", "without")}
        plan = openapi.preview(
            description,
            facts["name"],
            tenant=tenant,
            selection=narrowing.selection(),
            progress=_reporter(request),
            **options,
        )
    else:
        plan = mcp_upstream.import_tools(facts["url"], facts["name"], tenant, facts["credential"], dry_run=True)
        offered = [
            (each.key, each.tool.description, each.tool.request_schema, each.tool.idempotent) for each in plan.changes
        ]
        context["fingerprint"] = hashlib.sha256(jsonio.dumps(offered, sort_keys=True)).hexdigest()
    context["plan"] = plan
    return plan


def _save(request: HttpRequest, plan: imports.Plan, prefix: str, fingerprint: str) -> HttpResponse:
    if request.POST.get("fingerprint", "") != fingerprint:
        raise Conflict("The server has changed its tools since the preview. This is its new list.")
    names = set(request.POST.getlist("chosen"))
    chosen = imports.Plan([change for change in plan.changes if change.tool.name in names], plan.skipped)
    if not chosen.changes:
        raise Conflict("Choose at least one tool.")
    imports.apply(chosen, _reporter(request))
    messages.success(request, f"Imported: {chosen.summary}.")
    return redirect(f"{reverse('admin:registry_tool_changelist')}?{urlencode({'name__startswith': f'{prefix}.'})}")


def _reporter(request: HttpRequest) -> imports.Progress:
    reported_at = 0.0

    def report(stage: str, done: int, total: int) -> None:
        nonlocal reported_at
        if time.monotonic() - reported_at > 0.3:
            reported_at = time.monotonic()
            stash.put(request, "progress", {"stage": stage, "done": done, "total": total}, seconds=3)

    return report


def progress(request: HttpRequest) -> HttpResponse:
    """Asked by the page while its form's request runs."""
    return JsonResponse(stash.get(request, "progress")[0])
