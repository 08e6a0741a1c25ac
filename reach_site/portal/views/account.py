"""The pages that belong to a person rather than a tenant: joining, choosing a tenant, the password."""

from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth.decorators import login_required
from django.contrib.auth.forms import PasswordChangeForm
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.cache import never_cache

from reach_core.errors import ReachError
from reach_site.console.signin import oidc
from reach_site.console.site import fragment
from reach_site.portal.forms import NEW_PASSWORD_HELP, AccountForm
from reach_site.portal.views.base import notice, refusals_on, tenants_of
from registry import invitations


@never_cache
@login_required
def start(request: HttpRequest) -> HttpResponse:
    tenants = tenants_of(request)
    if len(tenants) == 1:
        return redirect("portal:overview-index", tenants[0].name)
    if tenants:
        return notice(request, "Choose a tenant", "", tenants=tenants)
    return notice(request, "You are in no tenant", "Ask an operator for an invitation link.", tenants=[])


@never_cache
def join(request: HttpRequest, token: str) -> HttpResponse:
    """Only a POST uses the invitation up, so a chat's preview of the link does not."""
    try:
        invitation = invitations.find(token)
        if request.method == "POST" and isinstance(request.user, User):
            return _welcome(request, token, request.user)
    except ReachError as error:
        return notice(request, "This link does not work", f"{error.message} Ask for a new one.", error.status)
    provider = settings.REACH_OIDC_NAME if settings.REACH_OIDC_ISSUER else None
    if provider and "sso" in request.GET:
        request.session[oidc.MAY_REGISTER] = True
        return redirect(reverse("oidc-start", query={"next": request.path}))
    form = AccountForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        with refusals_on(form):
            return _welcome(request, token, form.save(commit=False))
    return fragment(request, "portal/join.html", tenant=invitation.tenant, form=form, provider=provider)


def _welcome(request: HttpRequest, token: str, user: User) -> HttpResponse:
    member = invitations.accept(token, user)
    if not request.user.is_authenticated:
        auth.login(request, user)
    messages.success(request, f"You are a member of {member.tenant}.")
    return redirect("portal:overview-index", member.tenant.name)


@never_cache
@login_required
def password(request: HttpRequest) -> HttpResponse:
    assert isinstance(request.user, User)
    if not request.user.has_usable_password():
        return notice(request, "You have no password here", f"You sign in with {settings.REACH_OIDC_NAME}.")
    form = PasswordChangeForm(request.user, request.POST if request.method == "POST" else None)
    form.fields["new_password1"].help_text, form.fields["new_password2"].help_text = NEW_PASSWORD_HELP, ""
    if form.is_valid():
        auth.update_session_auth_hash(request, form.save())
        messages.success(request, "Your password is changed, and your other browsers are signed out.")
        return redirect("portal:start")
    return fragment(request, "portal/password.html", title="Change your password", form=form)
