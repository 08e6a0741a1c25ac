"""The view that every tenant's page goes through. It finds the member's tenant, and rows only within it."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from django import forms
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db import IntegrityError, models
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern, path, reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from reach_core.errors import ReachError
from reach_site.console.site import fragment
from registry.models import Tenant

SECTIONS = ("overview", "tasks", "endpoints", "deliveries", "keys", "credentials")


def page(route: str, methods: tuple[str, ...] = ("GET", "HEAD")) -> Callable[[Any], Any]:
    """Serve a method at `route`, below its section. If the route has a `pk`, the method is given that row."""

    def mark(method: Any) -> Any:
        method.route, method.methods = route, methods
        return method

    return mark


def form_page(route: str) -> Callable[[Any], Any]:
    return page(route, ("GET", "HEAD", "POST"))


def deed(route: str) -> Callable[[Any], Any]:
    """What a button posts to. If an action refuses, the page of the row or the section says why."""
    return page(route, ("POST",))


def tenants_of(request: HttpRequest) -> list[Tenant]:
    return list(Tenant.objects.filter(members__user=request.user.pk))


def notice(request: HttpRequest, title: str, text: str, status: int = 200, **context: Any) -> HttpResponse:
    response = fragment(request, "portal/notice.html", title=title, text=text, **context)
    response.status_code = status
    return response


@contextlib.contextmanager
def refusals_on(form: forms.BaseForm) -> Iterator[None]:
    """Show on the form why an action refused its values."""
    try:
        yield
    except ValidationError as error:
        for name, errors in error.update_error_dict({}).items():
            form.add_error(name if name in form.fields else NON_FIELD_ERRORS, errors)
    except ReachError as error:
        form.add_error(None, error.message)
    except IntegrityError:
        form.add_error(None, "Someone took this name a moment ago.")


class Section:
    """One of the portal's tabs. Its pages are named `portal:<name>-<method>`."""

    name: ClassVar[str]
    model: ClassVar[type[models.Model]]

    def __init__(self, request: HttpRequest, tenant: Tenant, tenants: list[Tenant]) -> None:
        self.request, self.tenant, self.tenants = request, tenant, tenants

    @classmethod
    def urls(cls) -> list[URLPattern]:
        start = "<str:tenant>/" if cls.name == SECTIONS[0] else f"<str:tenant>/{cls.name}/"
        return [
            path(
                start + method.route,
                never_cache(login_required(require_http_methods(method.methods)(cls.serve))),
                {"method": name},
                name=f"{cls.name}-{name}",
            )
            for name, method in vars(cls).items()
            if hasattr(method, "route")
        ]

    @classmethod
    def serve(cls, request: HttpRequest, tenant: str, method: str, pk: Any = None) -> HttpResponse:
        tenants = tenants_of(request)
        own = next((each for each in tenants if each.name == tenant), None)
        if own is None:
            raise Http404
        if not own.enabled:
            others = [each for each in tenants if each.enabled]
            return notice(request, f"{own} is disabled", "An operator can enable it again.", 403, tenants=others)
        section = cls(request, own, tenants)
        row = [] if pk is None else [get_object_or_404(section.rows(), pk=pk)]
        try:
            return getattr(section, method)(*row)
        except ReachError as error:
            messages.error(request, error.message)
            return redirect(section.url("show", pk) if row and hasattr(cls, "show") else section.url("index"))

    def own(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        return rows.filter(tenant=self.tenant)

    def rows(self) -> QuerySet[Any]:
        """Those that a `pk` in an address can name."""
        return self.own(self.model._default_manager.all())

    @property
    def posted(self) -> Any:
        return self.request.POST if self.request.method == "POST" else None

    def url(self, name: str, *args: Any) -> str:
        """Of a page in this section or, as `section-page`, in another."""
        return reverse(f"portal:{name if '-' in name else f'{self.name}-{name}'}", args=[self.tenant.name, *args])

    def done(self, report: str, name: str, *args: Any) -> HttpResponse:
        messages.success(self.request, report)
        return redirect(self.url(name, *args))

    def render(self, template: str, title: str, **context: Any) -> HttpResponse:
        tabs = [{"title": name.title(), "url": self.url(f"{name}-index"), "name": name} for name in SECTIONS]
        frame = {"tenant": self.tenant, "tenants": self.tenants, "tabs": tabs, "tab": tabs[SECTIONS.index(self.name)]}
        return fragment(self.request, f"portal/{template}.html", title=title, **frame, **context)
