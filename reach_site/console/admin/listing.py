"""The base of the read-only lists that can hold millions of rows."""

from typing import Any

from django import forms
from django.core.exceptions import PermissionDenied
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.text import capfirst

from reach_site.console import paging
from reach_site.console.admin.base import RowPages
from reach_site.console.figures import previews
from reach_site.console.site import site
from registry.models import Tenant


def any_of(label: str, choices: Any) -> forms.ChoiceField:
    select = forms.Select({"aria-label": label})
    return forms.ChoiceField(choices=[("", f"Any {label.lower()}"), *choices], required=False, widget=select)


def any_row(label: str, rows: QuerySet[Any]) -> forms.ModelChoiceField:
    select = forms.Select({"aria-label": label})
    return forms.ModelChoiceField(rows, empty_label=f"Any {label.lower()}", required=False, widget=select)


def exactly(label: str) -> forms.CharField:
    box = forms.TextInput({"aria-label": label, "placeholder": label})
    return forms.CharField(max_length=200, required=False, widget=box)


class Filters(forms.Form):
    """Each field is named for the lookup that it makes."""

    tenant = any_row("Tenant", Tenant.objects.all())

    def page(self, request: HttpRequest, rows: QuerySet[Any]) -> paging.Page:
        if not self.is_valid():
            return paging.newest(request, rows.none())
        chosen = sorted(((name, value) for name, value in self.cleaned_data.items() if value), key=_breadth)
        return paging.filtered(request, rows, [self.alternatives(name, value) for name, value in chosen])

    def alternatives(self, name: str, value: Any) -> list[Q]:
        return [previews.lookup(name, value)]


def _breadth(choice: tuple[str, Any]) -> int:
    """Lower for a filter that can be expected to match fewer rows."""
    name, value = choice
    if name in ("state", "status") and value in ("succeeded", "ok", "delivered"):
        name = "the usual outcome"
    order = ("trace_id", "session_id", "user_id", "state", "status", "endpoint", "tool", "tenant")
    return order.index(name) if name in order else len(order)


class HistoryAdmin(RowPages):
    filters: type[Filters] = Filters
    table = ""  # The template that draws `rows`.

    def listed(self) -> QuerySet[Any]:
        """The rows, with only what the table shows."""
        return self.model.objects.all()

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        filters = self.filters(request.GET)
        return site.page(
            request,
            "console/listing.html",
            capfirst(self.opts.verbose_name_plural),
            filters=filters,
            page=filters.page(request, self.listed()),
            table=f"console/parts/{self.table}.html",
            when_empty=self.when_empty,
        )

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        return redirect(request.path.removesuffix("/").rpartition("/")[0] + "/")

    history_view = change_view

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    has_change_permission = has_delete_permission = has_add_permission
