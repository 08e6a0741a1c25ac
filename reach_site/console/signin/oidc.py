"""Signing in through an OpenID Connect provider. The provider's verified email picks the account."""

import functools
import logging
from typing import Any

from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth.models import User
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from reach_core.errors import Forbidden
from reach_site.console.signin.views import landing

logger = logging.getLogger(__name__)

# A page that has checked an invitation sets this session key, to let the sign-in create an account.
MAY_REGISTER = "oidc_may_register"
_NEXT = "oidc_next"


@functools.cache
def _client(issuer: str, client_id: str, client_secret: str) -> Any:
    from authlib.integrations.django_client import OAuth

    return OAuth().register(
        "provider",
        client_id=client_id,
        client_secret=client_secret,
        server_metadata_url=f"{issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"scope": "openid email", "code_challenge_method": "S256", "default_timeout": 10},
    )


def _provider() -> Any:
    if not settings.REACH_OIDC_ISSUER:
        raise Http404
    return _client(settings.REACH_OIDC_ISSUER, settings.REACH_OIDC_CLIENT_ID, settings.REACH_OIDC_CLIENT_SECRET)


def start(request: HttpRequest) -> HttpResponse:
    provider = _provider()
    request.session[_NEXT] = request.GET.get("next", "")
    try:
        return provider.authorize_redirect(request, settings.REACH_PUBLIC_URL + reverse("oidc-finish"))
    except (OSError, RuntimeError) as error:
        logger.warning("The OIDC provider's description cannot be read: %s", error)
        return _refuse(request, f"Cannot reach {settings.REACH_OIDC_NAME}. The server's log has the reason.")


def finish(request: HttpRequest) -> HttpResponse:
    from authlib.common.errors import AuthlibBaseError
    from joserfc.errors import JoseError

    provider = _provider()
    try:
        token = provider.authorize_access_token(request)
        if "id_token" not in token:
            raise Forbidden("The provider sent no ID token.")
        claims = token["userinfo"] if "email" in token["userinfo"] else provider.userinfo(token=token)
        if claims.get("sub") != token["userinfo"]["sub"]:
            raise Forbidden("The provider described someone other than the person who signed in.")
        user = _account(claims, may_register=request.session.pop(MAY_REGISTER, False))
    except (AuthlibBaseError, JoseError, OSError) as error:
        logger.warning("An OIDC sign-in failed: %r", error)
        return _refuse(request, f"Signing in with {settings.REACH_OIDC_NAME} failed. The server's log has the reason.")
    except Forbidden as refusal:
        return _refuse(request, refusal.message)
    wanted = request.session.pop(_NEXT, "")
    auth.login(request, user)
    return redirect(landing(request, wanted))


def _account(claims: dict[str, Any], *, may_register: bool) -> User:
    email = claims.get("email")
    if not email or claims.get("email_verified", settings.REACH_OIDC_TRUST_EMAIL) not in (True, "true"):
        raise Forbidden("The provider did not confirm your email address.")
    # PostgreSQL's case folding would also match lookalikes, such as a dotless i.
    users = [user for user in User.objects.filter(email__iexact=email) if user.email.lower() == email.lower()]
    if not users and may_register and not User.objects.filter(username=email[:150]).exists():
        return User.objects.create_user(email[:150], email)
    if len(users) > 1:
        raise Forbidden(f"Several accounts have the address {email}. Ask an administrator to leave it on one.")
    if not users or not users[0].is_active:
        raise Forbidden(f"No active account has the address {email}. Ask an administrator for one.")
    return users[0]


def _refuse(request: HttpRequest, reason: str) -> HttpResponse:
    messages.error(request, reason)
    return redirect(settings.LOGIN_URL)
