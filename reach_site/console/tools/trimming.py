"""Trim rules as a form, and what they would make of a tool's last reply."""

import copy
from dataclasses import dataclass
from typing import Any

from django import forms
from django.http import HttpRequest

from gateway import replies
from gateway.execution import owner_of
from gateway.models import Call
from reach_core import jsonio, runtime
from reach_site.console.fields import Lines
from reach_site.console.tools import stash
from registry.models import Tool


class TrimForm(forms.Form):
    keep = Lines(required=False, help_text="Only these fields stay, such as items.id. Empty keeps all.")
    drop = Lines(required=False, help_text="These fields go. **.url matches at any depth.")
    max_items = forms.IntegerField(required=False, min_value=1, help_text="Of any one list.")
    max_text_chars = forms.IntegerField(
        label="Max characters", required=False, min_value=1, help_text="Of any one text."
    )
    max_tokens = forms.IntegerField(required=False, min_value=50, help_text="Empty means 3,000.")

    @property
    def rules(self) -> dict[str, Any]:
        return {name: value for name, value in self.cleaned_data.items() if value}


@dataclass
class Sample:
    body: bytes
    content_type: str
    call: Call | None = None  # Set if it is an agent's reply, which the saved rules have already been through.


def readable(body: bytes) -> Any:
    try:
        return jsonio.loads(body)
    except ValueError:
        return body[:200_000].decode(errors="replace")


def keep_sample(request: HttpRequest, tool: Tool, body: bytes, content_type: str) -> None:
    stash.put(request, "reply", {"tool": tool.pk, "content_type": content_type}, body)


def last_reply(request: HttpRequest, tool: Tool) -> Sample | None:
    """The whole reply to this operator's last try, or else what is kept of the latest call that worked."""
    facts, body = stash.get(request, "reply")
    if facts.get("tool") == tool.pk:
        return Sample(body, facts["content_type"])
    latest = Call.objects.filter(tool=tool).order_by("-pk").values_list("pk", "status")[:100]
    if (call := Call.objects.filter(pk__in=[pk for pk, status in latest if status == "ok"]).last()) is None:
        return None
    if kept := runtime.run(replies.stored_reply(call.pk, owner=owner_of(call))):
        return Sample(kept, "application/json", call)
    return None if call.data is None else Sample(jsonio.dumps(call.data), "application/json", call)


def preview(tool: Tool, rules: dict[str, Any], sample: Sample) -> replies.Presented:
    draft = copy.copy(tool)
    draft.trim = rules
    return replies.shape(draft, sample.body, sample.content_type)
