"""The base of the read-only lists that can hold millions of rows. Every filter has an index behind it."""

from typing import Any

from django import forms
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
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

    def apply(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        if not self.is_valid():
            return rows.none()
        for name, value in self.cleaned_data.items():
            if value:
                rows = self.narrow(rows, name, value)
        return rows

    def narrow(self, rows: QuerySet[Any], name: str, value: Any) -> QuerySet[Any]:
        return previews.having(rows, name, value) if name in ("session_id", "user_id") else rows.filter(**{name: value})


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
            page=paging.newest(request, filters.apply(self.listed())),
            table=f"console/parts/{self.table}.html",
            when_empty=self.when_empty,
        )

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> HttpResponse:
        return redirect(request.path.removesuffix("/").rpartition("/")[0] + "/")

    history_view = change_view

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    has_change_permission = has_delete_permission = has_add_permission
