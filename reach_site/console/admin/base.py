"""What every admin class shares: pages as tabs, deeds as buttons, forms in sections, history from the audit log."""

import functools
import inspect
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db import models
from django.http import HttpRequest, HttpResponse, HttpResponseNotAllowed
from django.shortcuts import get_object_or_404, redirect
from django.urls import path, reverse
from django.utils.html import escape
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.text import capfirst
from unfold import widgets
from unfold.admin import ModelAdmin
from unfold.views import ChangeList

from reach_core.errors import ReachError
from reach_core.fields import JSONText, SecretField
from reach_site.console import concealing, paging
from reach_site.console.fields import JSONBox, Lines
from reach_site.console.site import site
from reach_site.console.templatetags.console import NOTHING, admin_url, link
from registry import audit


@dataclass(frozen=True)
class _Route:
    tab: str = ""
    operators_only: bool = False
    is_deed: bool = False


def _marker(route: _Route) -> Callable[[Any], Any]:
    def mark(method: Any) -> Any:
        method.route = route
        return method

    return mark


def page(tab: str = "", *, operators_only: bool = False) -> Callable[[Any], Any]:
    """A method `(request, row)` served at `<id>/<its name>/`. Read-only users cannot post to it."""
    return _marker(_Route(tab, operators_only))


# A method `(request, row)` that a button posts to. It returns a response, or a sentence that reports what it did.
deed = _marker(_Route(operators_only=True, is_deed=True))


class _List(ChangeList):
    def url_for_result(self, result: models.Model) -> str:
        return admin_url(result)

    def get_results(self, request: HttpRequest) -> None:
        super().get_results(request)
        self.model_admin.add_figures(list(self.result_list))
        for row in self.result_list if concealing.applies_to(request) else ():
            concealing.conceal(row)
        self.search_help_text = f"Search {self.opts.verbose_name_plural}"
        if not (self.result_count or request.GET):  # There is nothing to search or filter yet.
            self.search_fields, self.has_filters = (), False


class RowPages(ModelAdmin):
    """Gives a row pages and deeds. The one named `show` is where links to the row lead."""

    intro = ""
    when_empty = ""

    def get_urls(self) -> list[Any]:
        kind = "uuid" if isinstance(self.opts.pk, models.UUIDField) else "int"
        return [
            path(
                f"<{kind}:pk>/" + ("" if name == "show" else f"{name.replace('_', '-')}/"),
                site.admin_view(functools.partial(self._serve, name, route)),
                name=f"{self.opts.app_label}_{self.opts.model_name}_{name}",
            )
            for name, route in self._routes.items()
        ] + super().get_urls()

    @functools.cached_property
    def _routes(self) -> dict[str, _Route]:
        names = dict.fromkeys(name for base in reversed(type(self).__mro__) for name in vars(base))
        methods = {name: inspect.getattr_static(type(self), name) for name in names}
        return {
            name: method.route for name, method in methods.items() if isinstance(getattr(method, "route", 0), _Route)
        }

    def may_operate(self, request: HttpRequest) -> bool:
        return request.user.has_perm(f"{self.opts.app_label}.change_{self.opts.model_name}")

    def _serve(self, name: str, route: _Route, request: HttpRequest, pk: Any) -> HttpResponse:
        writes = route.operators_only or request.method == "POST"
        if not (self.may_operate(request) if writes else self.has_view_permission(request)):
            raise PermissionDenied
        row = get_object_or_404(self.get_queryset(request), pk=pk)
        if not route.is_deed:
            return getattr(self, name)(request, row)
        if request.method != "POST":
            return HttpResponseNotAllowed(["POST"])
        try:
            outcome = getattr(self, name)(request, row)
            if not isinstance(outcome, str):
                return outcome
            messages.success(request, outcome)
        except ReachError as error:
            messages.error(request, error.message)
        back = request.POST.get("next", "")
        return redirect(back if url_has_allowed_host_and_scheme(back, allowed_hosts=None) else admin_url(row))

    def tabs(self, request: HttpRequest, row: Any) -> list[tuple[str, str]]:
        """Each tab's title and the name of its page."""
        return [
            (route.tab, name)
            for name, route in self._routes.items()
            if route.tab and (self.may_operate(request) or not route.operators_only)
        ]

    def frame(self, request: HttpRequest, row: Any = None) -> dict[str, Any]:
        """What the header shows."""
        listing = reverse(f"admin:{self.opts.app_label}_{self.opts.model_name}_changelist")
        tabs = [(title, admin_url(row, name)) for title, name in self.tabs(request, row)] if row else []
        return {
            "section": {"title": capfirst(self.opts.verbose_name_plural), "url": listing},
            "tabs": [{"title": title, "url": url, "current": url == request.path} for title, url in tabs],
            "may_operate": self.may_operate(request),
        }

    def render(self, request: HttpRequest, template: str, row: Any, title: str = "", **context: Any) -> HttpResponse:
        return site.page(request, f"console/{template}.html", title or str(row), **self.frame(request, row), **context)


class ConfigAdmin(RowPages):
    """For what operators configure. A field that `sections` does not place appears at the end of the form."""

    sections: dict[str, list[str]] = {}
    actions: Any = None
    empty_value_display = NOTHING
    list_per_page = 50
    show_facets = admin.ShowFacets.NEVER
    show_full_result_count = False
    warn_unsaved_form = True

    @page()
    def show(self, request: HttpRequest, row: Any) -> HttpResponse:
        return redirect(admin_url(row, "change"))

    @page()
    def history(self, request: HttpRequest, row: Any) -> HttpResponse:
        return self.render(request, "history", row, changes=paging.newest(request, audit.history(row)), subject=row)

    def add_figures(self, rows: list[Any]) -> None:
        """Attach to a page of rows whatever its columns need, in a fixed number of queries."""

    def list_buttons(self, request: HttpRequest) -> list[dict[str, str]]:
        url = reverse(f"admin:{self.opts.app_label}_{self.opts.model_name}_add")
        return [{"title": f"Add {self.opts.verbose_name}", "url": url}] if self.has_add_permission(request) else []

    def tabs(self, request: HttpRequest, row: Any) -> list[tuple[str, str]]:
        return [*super().tabs(request, row), ("Settings", "change"), ("History", "history")]

    @admin.display(description="tenant", ordering="tenant__name")
    def owner(self, row: Any) -> str:
        return link(row.tenant, "All tenants")

    def get_object(self, request: HttpRequest, object_id: str, from_field: Any = None) -> Any:
        row = super().get_object(request, object_id, from_field)
        if row and concealing.applies_to(request):
            concealing.conceal(row)
        return row

    def lookup_allowed(self, lookup: str, value: str, request: Any = None) -> bool:
        """Django would filter by any column, and so spell out a masked value to whoever may not see it."""
        offered = lookup.partition("__")[0] in ("name", "tenant", "agent", *self.list_filter)
        return offered and super().lookup_allowed(lookup, value, request)

    def get_search_fields(self, request: HttpRequest) -> Any:
        return [name for name in self.search_fields if name not in ("endpoint", "url") or self.may_operate(request)]

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> Any:
        return _List

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        header = {"heading": capfirst(self.opts.verbose_name_plural), "intro": self.intro}
        return super().changelist_view(request, {**header, "buttons": self.list_buttons(request)})

    def render_change_form(self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any) -> HttpResponse:
        row = context["original"]
        context.update(self.frame(request, row), heading=str(row or ""), show_save_and_add_another=False)
        return super().render_change_form(request, context, *args, **kwargs)

    def response_post_save_add(self, request: HttpRequest, obj: Any) -> HttpResponse:
        return redirect(admin_url(obj))

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> list[Any]:
        names = self.get_fields(request, obj)
        placed = {name for section in self.sections.values() for name in section}
        sections = {**self.sections, "More" if self.sections else "": [name for name in names if name not in placed]}
        shown = {title: [name for name in section if name in names] for title, section in sections.items()}
        return [(title or None, {"fields": fields}) for title, fields in shown.items() if fields]

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        form = super().get_form(request, obj, change, **kwargs)
        for name, field in form.base_fields.items():
            if isinstance(field.widget, forms.PasswordInput) and getattr(obj, name, None):
                field.widget.attrs["placeholder"] = "Stored. Leave empty to keep it."
        return form

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if isinstance(db_field, JSONText):
            is_words = typing.get_origin(db_field.shape) is list and "str" in repr(typing.get_args(db_field.shape))
            kind: Any = Lines if is_words else JSONBox
            attrs = {**kind.widget.attrs, "class": " ".join([*widgets.TEXTAREA_CLASSES, "mono"])}
            kwargs.update(form_class=kind, widget=forms.Textarea(attrs), show_hidden_initial=False)
        elif isinstance(db_field, SecretField):
            kwargs["widget"] = widgets.UnfoldAdminPasswordWidget({"autocomplete": "new-password"})
        elif isinstance(db_field, models.TextField):
            kwargs["widget"] = widgets.UnfoldAdminTextareaWidget({"rows": 3})
        elif isinstance(db_field, models.DateTimeField):
            attrs = {"type": "datetime-local", "class": " ".join(widgets.INPUT_CLASSES)}
            widget = forms.DateTimeInput(attrs, format="%Y-%m-%dT%H:%M")
            kwargs.update(
                form_class=forms.DateTimeField, widget=widget, label=f"{capfirst(db_field.verbose_name)} (UTC)"
            )
        # Django prints help as markup.
        return without_popups(
            super().formfield_for_dbfield(db_field, request, help_text=escape(db_field.help_text), **kwargs)
        )

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        # History goes with its owner, though nobody may delete it by itself.
        found, counts, _, protected = super().get_deleted_objects(objs, request)
        return found, counts, set(), protected

    def _left_to_the_audit_log(self, *args: Any) -> None:
        pass

    log_addition = log_change = log_deletions = _left_to_the_audit_log


def without_popups(field: Any) -> Any:
    """A plain select for a foreign key, without the buttons that edit its target in a popup."""
    if field is not None and hasattr(field.widget, "can_add_related"):
        field.widget = field.widget.widget
        field.empty_label = "Choose…" if field.required else "None"
        field.widget.choices = field.choices
    return field
