import re
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models, transaction

from reach_core.crypto import UnreadableSecret
from reach_core.fields import JSONText, Secret, SecretField
from registry.models.base import Shareable, validate_http_url
from registry.tool_rules import HEADER_NAME

# Headers that frame or route a request, or that a proxy vouches for.
_RESERVED_HEADER = re.compile(
    r"host|connection|upgrade|te|expect|forwarded|transfer-encoding|accept-encoding|x-real-ip"
    r"|(content|mcp|x-forwarded|x-original|x-rewrite|x-http-method|x-method)(-.*)?"
)
_OAUTH_FIELDS = ("token_url", "client_id", "scope", "oauth_params")


class Credential(Shareable):
    """What the gateway adds to a tenant's calls, so that no agent holds it."""

    class Type(models.TextChoices):
        BEARER = "bearer", "Bearer token"
        BASIC = "basic", "User name and password"
        HEADER = "header", "Header"
        QUERY = "query", "Query parameter"
        CLIENT_CREDENTIALS = "oauth2_client_credentials", "OAuth2 client credentials"
        REFRESH_TOKEN = "oauth2_refresh_token", "OAuth2 refresh token"

    class ClientAuth(models.TextChoices):
        BASIC = "basic", "In the Authorization header"
        BODY = "body", "In the request body"

    # The fields that each type uses besides `secret`, and those of them that it needs.
    USES: dict[str, tuple[str, ...]] = {
        Type.BEARER: (),
        Type.BASIC: ("username",),
        Type.HEADER: ("parameter",),
        Type.QUERY: ("parameter",),
        Type.CLIENT_CREDENTIALS: _OAUTH_FIELDS,
        Type.REFRESH_TOKEN: (*_OAUTH_FIELDS, "authorize_url", "refresh_token"),
    }
    NEEDED = ("parameter", "token_url", "client_id")

    tenant = models.ForeignKey(
        "registry.Tenant",
        null=True,
        blank=True,
        on_delete=models.CASCADE,
        help_text="Without a tenant, it serves tenants' calls only if it is marked shared.",
    )
    shared = models.BooleanField(
        default=False, help_text="Use it for every tenant that has no credential of this name."
    )
    type = models.CharField(max_length=30, choices=Type, default=Type.BEARER)
    secret = SecretField(blank=True, help_text="The token, password or key. For OAuth2, the client secret.")
    username = models.CharField(
        "user name", max_length=200, blank=True, help_text="Without one, the secret is sent as the user name."
    )
    parameter = models.CharField(
        max_length=200, blank=True, help_text="The name of the header or query parameter, such as X-API-Key."
    )
    token_url = models.CharField("token URL", max_length=2000, blank=True, validators=[validate_http_url])
    authorize_url = models.CharField(
        "authorisation URL",
        max_length=2000,
        blank=True,
        validators=[validate_http_url],
        help_text="Lets a person connect an account in the browser.",
    )
    client_id = models.CharField("client ID", max_length=500, blank=True)
    client_auth = models.CharField(
        "client authentication",
        max_length=10,
        choices=ClientAuth,
        default=ClientAuth.BASIC,
        help_text="How the client ID and secret reach the token server.",
    )
    scope = models.CharField(max_length=2000, blank=True, help_text="Separated by spaces.")
    oauth_params = JSONText(
        "OAuth parameters",
        default=dict,
        blank=True,
        shape=dict[str, str],
        help_text='Added to token and authorisation requests: {"audience": "orders"}.',
    )
    refresh_token = SecretField(blank=True, help_text="The first one. Those that replace it are kept apart.")
    # A tenant chose its token URL or parameter, so neither is trusted.
    set_by_tenant = models.BooleanField(default=False, editable=False)

    def save(self, *args: Any, by_tenant: bool = False, **kwargs: Any) -> None:
        with transaction.atomic():
            before = Credential.objects.filter(pk=self.pk).first() if self.pk else None
            if by_tenant or before is None or self._differs(before, "token_url", "parameter"):
                self.set_by_tenant = by_tenant
            super().save(*args, **kwargs)
            if before is None:
                return
            if self._differs(before, "tenant_id", "type", "token_url", "client_id", "refresh_token"):
                self.grants.all().delete()
            elif self._differs(before, "secret", "client_auth", "scope", "oauth_params"):
                self.grants.update(access_token="", refused_at=None, problem="")

    @property
    def is_oauth(self) -> bool:
        return self.type in (self.Type.CLIENT_CREDENTIALS, self.Type.REFRESH_TOKEN)

    @property
    def connects_per_tenant(self) -> bool:
        """The operator's OAuth application, through which each tenant connects an account of its own."""
        return self.tenant_id is None and not self.shared and bool(self.authorize_url)

    def _differs(self, other: "Credential", *names: str) -> bool:
        try:
            return any(_plain(getattr(self, name)) != _plain(getattr(other, name)) for name in names)
        except UnreadableSecret:
            return True

    def clean(self) -> None:
        problems = {}
        uses = self.USES.get(self.type, ())
        for name in ("username", "parameter", *self.USES[self.Type.REFRESH_TOKEN]):
            if name in uses and name in self.NEEDED and not getattr(self, name):
                problems[name] = f"A credential of type {self.type} needs this."
            elif name not in uses and getattr(self, name):
                problems[name] = f"A credential of type {self.type} does not use this. Leave it empty."
        if self.shared and self.tenant_id:
            problems["shared"] = "A tenant's credential cannot be shared. Remove the tenant, or this mark."
        if ":" in self.username:
            problems["username"] = "A user name cannot hold a colon."
        if self.type == self.Type.HEADER and self.parameter:
            if not HEADER_NAME.fullmatch(self.parameter):
                problems["parameter"] = "This is not a valid header name."
            elif _RESERVED_HEADER.fullmatch(self.parameter.lower().replace("_", "-")):
                problems["parameter"] = "This header controls the request itself, and cannot carry a secret."
        try:
            if not self.secret.reveal().strip().isprintable():
                problems["secret"] = "The secret holds a line break or an invisible character."
        except UnreadableSecret as error:
            problems["secret"] = error.message
        if problems:
            raise ValidationError(problems)


def _plain(value: Any) -> Any:
    return value.reveal().strip() if isinstance(value, Secret) else value


class Grant(models.Model):
    """The tokens that an OAuth credential holds now. They are kept apart from what the operator wrote, so
    that applying a manifest again cannot bring back a refresh token that has been replaced."""

    credential = models.ForeignKey(Credential, on_delete=models.CASCADE, related_name="grants")
    # Set only if the credential connects per tenant.
    tenant = models.ForeignKey("registry.Tenant", null=True, on_delete=models.CASCADE, related_name="+")
    access_token = SecretField()
    refresh_token = SecretField()
    renew_at = models.DateTimeField(null=True)  # Empty if the token server gave no lifetime.
    rejected_at = models.DateTimeField(null=True)  # When an upstream's 401 last dropped an access token.
    refused_at = models.DateTimeField(null=True)  # When the token server refused, for the reason in `problem`.
    problem = models.TextField(blank=True)
    # Whoever holds the claim is the only one that may ask the token server.
    claim = models.UUIDField(null=True)
    claimed_until = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["credential", "tenant"], name="one_grant_per_tenant"),
            models.UniqueConstraint(fields=["credential"], condition=models.Q(tenant=None), name="one_own_grant"),
        ]

    def __str__(self) -> str:
        return f"Tokens of {self.credential}"
