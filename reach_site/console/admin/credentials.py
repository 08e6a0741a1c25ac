from typing import Any

from django.conf import settings
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path, reverse

from gateway.credentials import actions, connecting
from reach_core.errors import ReachError
from reach_site.console.admin.base import ConfigAdmin, deed, page
from reach_site.console.site import site
from reach_site.console.templatetags.console import admin_url, link, pill
from registry.models import Credential, Tool

_PENDING = "connecting_credential"


def _shown_for() -> dict[str, str]:
    """For each field that only some types use, the condition on which the form shows it."""
    uses = {str(kind): set(names) for kind, names in Credential.USES.items()}
    kinds = {name: [kind for kind in uses if name in uses[kind]] for name in set().union(*uses.values())}
    kinds["client_auth"] = kinds["token_url"]
    return {name: f"{using}.includes(type)" for name, using in kinds.items()}


def _redirect_uri(credential: Credential) -> str:
    name = "portal:connected" if credential.connects_per_tenant else "admin:credential_connected"
    return settings.REACH_PUBLIC_URL + reverse(name)


@admin.register(Credential, site=site)
class CredentialAdmin(ConfigAdmin):
    intro = "What the gateway adds to tool calls. A secret can be replaced, and never read."
    when_empty = "Store a token or an OAuth client, then name it on a tool."
    list_display = ["name", "serves", "type", "state"]
    list_select_related = ["tenant"]
    list_filter = ["type", "tenant"]
    search_fields = ["name", "tenant__name"]
    sections = {
        "": [
            *("name", "tenant", "shared", "type", "username", "parameter", "token_url", "authorize_url"),
            *("client_id", "secret", "client_auth", "scope", "oauth_params", "refresh_token"),
        ]
    }
    conditional_fields = _shown_for()

    def get_queryset(self, request: HttpRequest) -> QuerySet[Credential]:
        return super().get_queryset(request).prefetch_related("grants")

    def get_urls(self) -> list[Any]:
        return [path("connected/", site.admin_view(self.connected), name="credential_connected"), *super().get_urls()]

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        class Form(super().get_form(request, obj, change, **kwargs)):  # type: ignore[misc]
            def clean(self) -> dict[str, Any]:
                """Drop what is left in the fields that the chosen type hides."""
                values = super().clean()
                for name in set().union(*Credential.USES.values()) - set(Credential.USES.get(values.get("type"), ())):
                    values[name] = Credential._meta.get_field(name).get_default()  # type: ignore[union-attr]
                    setattr(self.instance, name, values[name])
                return values

        return Form

    @page("Overview")
    def show(self, request: HttpRequest, credential: Credential) -> HttpResponse:
        return self.render(
            request,
            "credential",
            credential,
            credential=credential,
            state=self.state(credential),
            problem="" if credential.connects_per_tenant else actions.status(credential, credential.tenant_id).problem,
            serves=self.serves(credential),
            redirect_uri=_redirect_uri(credential),
            tools=Tool.objects.filter(credential=credential.name).only("name")[:30],
        )

    @deed
    def connect(self, request: HttpRequest, credential: Credential) -> HttpResponse:
        url, request.session[_PENDING] = connecting.begin(credential, credential.tenant_id, _redirect_uri(credential))
        # A redirect would count as the form's target, which the content security policy confines to this site.
        response = site.page(request, "console/leaving.html", "Connecting", url=url)
        response["Refresh"] = f"0; url={url}"
        return response

    def connected(self, request: HttpRequest) -> HttpResponse:
        try:
            credential = connecting.finish(request.session.pop(_PENDING, ""), request.GET.dict())
        except ReachError as error:
            messages.error(request, error.message)
            return redirect("admin:registry_credential_changelist")
        messages.success(request, "The account is connected.")
        return redirect(admin_url(credential))

    @deed
    def disconnect(self, request: HttpRequest, credential: Credential) -> str:
        connecting.disconnect(credential, credential.tenant_id)
        return "The account is disconnected."

    def serves(self, credential: Credential) -> str:
        if credential.connects_per_tenant:
            return "Each tenant that connects"
        return link(credential.tenant, "All tenants" if credential.shared else "No tenant")

    def state(self, credential: Credential) -> str:
        return pill(
            "ready" if credential.connects_per_tenant else actions.status(credential, credential.tenant_id).state
        )
