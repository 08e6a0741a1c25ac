"""Signing in with a password, for operators and tenants' members alike."""

from typing import Any

from django.conf import settings
from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.views import LoginView
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.http import url_has_allowed_host_and_scheme

from reach_core.errors import STORE_DOWN, ReachError, for_caller
from reach_site.console.signin import throttle

_STAFF_ONLY = ("/admin", "/board")


def landing(request: HttpRequest, wanted: str = "") -> str:
    """Where to send someone who has signed in: the page they asked for, if it is ours and theirs to see."""
    staff = getattr(request.user, "is_staff", False)
    if url_has_allowed_host_and_scheme(wanted, allowed_hosts=None) and (staff or not wanted.startswith(_STAFF_ONLY)):
        return wanted
    return "/admin/" if staff else "/portal/"


def front_door(request: HttpRequest) -> HttpResponse:
    return redirect(landing(request) if request.user.is_authenticated else settings.LOGIN_URL)


def form_expired(request: HttpRequest, reason: str = "") -> HttpResponse:
    return render(request, "console/form_expired.html", {"reason": reason}, status=403)


class ThrottledForm(AuthenticationForm):
    error_messages = {**AuthenticationForm.error_messages, "invalid_login": "The username or password is wrong."}
    refusal: ReachError | None = None

    def clean(self) -> dict[str, Any]:
        if self.errors:
            return self.cleaned_data
        assert self.request
        who = self.cleaned_data["username"], self.request.META.get("REMOTE_ADDR", "")
        try:
            throttle.count_try(*who)
            cleaned = super().clean()
            throttle.forgive(*who)
        except (ReachError, *STORE_DOWN) as error:
            self.refusal = for_caller(error)
            raise ValidationError(self.refusal.message) from None
        return cleaned


class SignIn(LoginView):
    template_name = "console/sign_in.html"
    form_class = ThrottledForm

    def get_context_data(self, **context: Any) -> dict[str, Any]:
        provider = settings.REACH_OIDC_NAME if settings.REACH_OIDC_ISSUER else None
        return super().get_context_data(**context, provider=provider)

    def get_success_url(self) -> str:
        return landing(self.request, self.get_redirect_url())

    def form_invalid(self, form: Any) -> HttpResponse:
        if form.refusal is None:
            return super().form_invalid(form)
        context = self.get_context_data(form=form)
        return self.render_to_response(context, status=form.refusal.status, headers=form.refusal.headers)
