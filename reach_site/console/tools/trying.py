"""One real call through the pipeline, with everything that went out and came back."""

from typing import Any

from django import forms
from django.http import HttpRequest

from gateway import arguments, history
from gateway.execution import Execution
from gateway.pipeline import CallRequest, Pipeline
from reach_core import jsonio, runtime
from reach_site.console.fields import JSONBox
from reach_site.console.tools import trimming
from registry import audit, cache, schema_parts
from registry.models import Tenant, Tool

_BLANKS = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": [], "object": {}}


class TryForm(forms.Form):
    tenant = forms.ModelChoiceField(
        Tenant.objects.none(), empty_label=None, help_text="Its credential and quota are used."
    )
    user_id = forms.CharField(required=False, max_length=200, help_text="For an argument fixed to the user.")
    arguments = JSONBox(required=False)

    def __init__(self, tool: Tool, data: Any) -> None:
        self.schema = arguments.visible_schema(tool)
        super().__init__(data, initial={"arguments": _sample(self.schema)})
        tenants = Tenant.objects.filter(enabled=True)
        # A tenant's own tool hides a shared namesake.
        self.tenants = tenants.filter(pk=tool.tenant_id) if tool.tenant_id else tenants.exclude(tool__name=tool.name)
        self.fields["tenant"].queryset = self.tenants  # type: ignore[attr-defined]
        if "{user_id}" not in tool.fixed.values():
            del self.fields["user_id"]


def _sample(schema: dict[str, Any]) -> dict[str, Any]:
    """The required arguments, each with a value to start from."""
    sample = {}
    for name in schema.get("required", []):
        part = {key: value for facet in schema_parts.facets_at(schema, [name])[::-1] for key, value in facet.items()}
        offered = [*([part["default"]] if "default" in part else []), *part.get("examples", []), *part.get("enum", [])]
        sample[name] = offered[0] if offered else _BLANKS.get(str(part.get("type")), "")
    return sample


def call(request: HttpRequest, tool: Tool, tenant: Tenant, arguments: Any, user_id: str = "") -> dict[str, Any]:
    cache.refresh()  # The operator may have saved the tool a moment ago, through another process.
    pipeline = Pipeline(
        CallRequest(tenant, tool.name, {} if arguments is None else arguments, "admin", user_id=user_id)
    )
    runtime.run(pipeline.run())
    runtime.run(history.flush())
    audit.record("tried", tool, call=str(pipeline.call.pk))
    shown: dict[str, Any] = {"call": pipeline.call}
    if (execution := pipeline.execution) and execution.sent:
        shown["sent"] = _masked_request(execution)
    if execution and (reply := execution.reply):
        shown["raw"] = trimming.readable(reply.body)
        if pipeline.call.error is None:
            trimming.keep_sample(request, tool, reply.body, reply.headers.get("Content-Type", ""))
    return shown


def _masked_request(execution: Execution) -> str:
    """Whatever the credential added is masked whole."""
    bare = execution.request
    if bare is None:
        sent = {"name": execution.tool.upstream_name, "arguments": execution.call.final_arguments}
        return f"MCP tools/call at {execution.tool.endpoint}\n\n{jsonio.dumps(sent).decode()}"
    full = execution.auth.apply(bare) if execution.auth else bare
    url = full.url if full.url == bare.url else f"{full.url.rpartition('=')[0]}={audit.MASK}"
    headers = [
        f"{name}: {value if bare.headers.get(name) == value else audit.MASK}" for name, value in full.headers.items()
    ]
    return "\n".join([f"{full.method} {url}", *headers, "", (full.body or b"").decode(errors="replace")]).strip()
