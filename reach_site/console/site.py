"""The admin site, and how the console's own pages are drawn inside it."""

import functools
from collections.abc import Callable
from typing import Any

from csp.decorators import csp_update
from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.loader import render_to_string
from django.template.response import TemplateResponse
from unfold.sites import UnfoldAdminSite

from reach_site.console.signin.views import landing


class ConsoleSite(UnfoldAdminSite):
    def admin_view(self, view: Callable[..., Any], cacheable: bool = False) -> Callable[..., Any]:
        @functools.wraps(view)
        def encoded(*args: Any, **kwargs: Any) -> HttpResponse:
            response = view(*args, **kwargs)
            if isinstance(response, TemplateResponse) and not response.is_rendered:
                response.content = _encode(response.rendered_content)
            return response

        # Alpine compiles the expressions in unfold's templates with `new Function`.
        return csp_update({"script-src": ["'unsafe-eval'"]})(super().admin_view(encoded, cacheable))

    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        wanted = request.GET.get("next", "/admin/")
        if request.user.is_authenticated:
            return redirect(landing(request, wanted))
        return redirect_to_login(wanted, settings.LOGIN_URL)

    def app_index(self, request: HttpRequest, app_label: str, extra_context: Any = None) -> HttpResponse:
        return redirect("admin:index")

    def get_app_list(self, request: HttpRequest, app_label: str | None = None) -> list[Any]:
        return []  # The sidebar is the only menu.

    def page(self, request: HttpRequest, template: str, title: str, **context: Any) -> HttpResponse:
        return fragment(request, template, **self.each_context(request), title=title, **context)


def fragment(request: HttpRequest, template: str, **context: Any) -> HttpResponse:
    return HttpResponse(_encode(render_to_string(template, context, request)))


def _encode(html: str) -> bytes:
    # JSON can carry half of a surrogate pair, which UTF-8 cannot.
    return html.encode(errors="backslashreplace")


site = ConsoleSite()
