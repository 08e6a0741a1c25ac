"""The portal's forms. They gather and word values; the actions and models judge them."""

from datetime import timedelta
from typing import Any

from django import forms
from django.contrib.auth.forms import UserCreationForm
from django.core.exceptions import ValidationError
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.template.defaultfilters import pluralize
from django.utils import timezone

from dispatch.models import Event, Task
from notify import actions, event_types
from notify.models import Delivery, Endpoint
from reach_core.errors import InvalidRequest
from reach_site.console import paging
from reach_site.console.admin.listing import any_of, exactly
from reach_site.console.fields import JSONBox
from reach_site.console.figures import previews
from registry.models import Credential, Tenant
from registry.models.base import validate_name

NEW_PASSWORD_HELP = "At least 10 characters, and not a common password."

# For each type of endpoint, an example of its URL and where to find it.
_URLS = {
    "webhook": ("https://example.com/hooks/reach", "Each event is posted to it as signed JSON."),
    "redis_stream": ("rediss://user:password@redis.example.com:6379/0", "The password is stored encrypted."),
    "slack": ("https://hooks.slack.com/services/…", "The URL of an incoming webhook. It is stored encrypted."),
    "feishu": ("https://open.feishu.cn/open-apis/bot/v2/hook/…", "A custom bot's URL. It is stored encrypted."),
    "dingtalk": ("https://oapi.dingtalk.com/robot/send?access_token=…", "A robot's URL. It is stored encrypted."),
}
_EVENTS = {"Results": event_types.RESULTS, "Along the way": event_types.INTERMEDIATE}
_EVENTS["Notices"] = tuple(name for name in event_types.SUBSCRIBABLE if name not in Event.TYPES)


def _secret(label: str, help_text: str = "", *, required: bool = False) -> forms.CharField:
    # A refused form keeps what was typed, or the next try would save no secret. A stored one is never its value.
    widget = forms.PasswordInput({"autocomplete": "new-password"}, render_value=True)
    return forms.CharField(label=label, help_text=help_text, required=required, max_length=16_000, widget=widget)


class AccountForm(UserCreationForm):
    """It takes no email address: OIDC finds accounts by that, and nobody would have verified it."""

    def __init__(self, data: Any) -> None:
        super().__init__(data)
        self.fields["username"].validators.append(validate_name)
        for name, text in {"username": "", "password1": NEW_PASSWORD_HELP, "password2": ""}.items():
            self.fields[name].help_text = text


class Filters(forms.Form):
    def page(self, request: HttpRequest, tenant: Tenant, rows: QuerySet[Any]) -> paging.Page:
        """Of the tenant's `rows`.

        No index covers a tenant and a filter. A filter that few rows of any tenant meet is read whole. Otherwise
        the page looks through a window of the tenant's rows, so it never goes on from another tenant's id.
        """
        if not self.is_valid():
            return paging.newest(request, rows.none())
        chosen = [previews.lookup(name, value) for name, value in self.cleaned_data.items() if value]
        own = Q(tenant=tenant)
        first = next((each for each in reversed(chosen) if paging.is_rare(rows.model, each)), own)
        return paging.filtered(request, rows, [[first], *([each] for each in (own, *chosen) if each is not first)])


class TaskFilters(Filters):
    state = any_of("State", Task.State.choices)
    session_id = exactly("Session id")
    user_id = exactly("User id")
    trace_id = exactly("Trace id")


class DeliveryFilters(Filters):
    state = any_of("State", Delivery.State.choices)

    def __init__(self, data: Any, endpoints: QuerySet[Endpoint]) -> None:
        super().__init__(data)
        self.fields["endpoint"] = any_of("Endpoint", [(each.pk, each.name) for each in endpoints])


class ReplayForm(forms.Form):
    since = forms.DateTimeField(
        label="Since (UTC)",
        initial=lambda: timezone.now() - timedelta(days=1),
        widget=forms.DateTimeInput({"type": "datetime-local"}, format="%Y-%m-%dT%H:%M"),
    )

    def replay(self, owner: Endpoint | Tenant) -> str:
        if not self.is_valid():
            raise InvalidRequest("Give the date and time from which to replay.")
        count = actions.replay_since(owner, self.cleaned_data["since"])
        if not count:
            return "Nothing since then is left to replay."
        return f"{count:,} deliver{pluralize(count, 'y was,ies were')} queued again."


class KeyForm(forms.Form):
    name = forms.CharField(max_length=200, help_text="Where the key is used, for your own reference.")
    expires_at = forms.TypedChoiceField(
        label="Expires",
        choices=[("", "Never"), (7, "In 7 days"), (30, "In 30 days"), (90, "In 90 days"), (365, "In a year")],
        coerce=lambda days: timezone.now() + timedelta(days=int(days)),
        empty_value=None,
        required=False,
    )


class EndpointForm(forms.Form):
    """Has the fields that the endpoint's type uses."""

    name = forms.CharField(max_length=200, help_text="Letters, digits, dots, hyphens and underscores.")
    url = forms.CharField(label="URL", max_length=2000)
    stream = forms.CharField(max_length=200, help_text="The key of the stream.")
    secret = _secret("Signing secret")
    language = Endpoint._meta.get_field("language").formfield(help_text="Of the labels in its messages.")
    events = forms.MultipleChoiceField(
        choices=[(group, [(name, name) for name in names]) for group, names in _EVENTS.items()],
        widget=forms.CheckboxSelectMultiple({"class": "choices"}),
        error_messages={"required": "Choose at least one event."},
    )
    sub_tasks = forms.BooleanField(label="Send the events of sub-tasks too", required=False)

    def __init__(self, data: Any, endpoint: Endpoint) -> None:
        shown = {name: getattr(endpoint, name) for name in ("name", "url", "stream", "language", "sub_tasks")}
        super().__init__(data, initial={**shown, "events": sorted(endpoint.subscribed)})
        self.endpoint, signs = endpoint, endpoint.adapter.signs
        url, secret = self.fields["url"], self.fields["secret"]
        url.widget.attrs["placeholder"], url.help_text = _URLS.get(endpoint.type, ("", ""))
        if endpoint.secret:
            secret.help_text = "One is stored. Leave this empty to keep it."
        else:
            secret.help_text = "Leave it empty to have one made." if signs else "Only if the bot checks signatures."
        unused = {"stream": endpoint.type != "redis_stream", "language": signs, "secret": endpoint.type == "slack"}
        self.fields = {name: field for name, field in self.fields.items() if not unused.get(name)}

    def filled(self) -> Endpoint:
        """Only what changed is set, so a stored secret and patterns such as task.* are kept."""
        for name in self.changed_data:
            setattr(self.endpoint, name, self.cleaned_data[name])
        return self.endpoint


class CredentialForm(forms.Form):
    """Has the fields that one type uses. With `taken`, it adds a credential. Without, the name is fixed."""

    READABLE = (
        *("name", "username", "parameter", "authorize_url", "token_url"),
        *("client_id", "client_auth", "scope", "oauth_params"),
    )
    _SECRETS: dict[str, str] = {
        Credential.Type.BEARER: "Token",
        Credential.Type.BASIC: "Password",
        Credential.Type.HEADER: "Value",
        Credential.Type.QUERY: "Value",
    }
    field_order = [*READABLE[:6], "secret", "refresh_token"]

    def __init__(self, data: Any, kind: str, initial: dict[str, Any], taken: QuerySet[Credential] | None) -> None:
        super().__init__(data, initial=initial)
        self.taken = taken
        fields = forms.fields_for_model(Credential, self.READABLE)
        fields["name"].help_text = "The name by which tools ask for it."
        fields["name"].disabled = taken is None
        fields["secret"] = _secret(
            self._SECRETS.get(kind, "Client secret"),
            "It is stored encrypted, and never shown again.",
            required=kind != Credential.Type.REFRESH_TOKEN,
        )
        fields["refresh_token"] = _secret("Refresh token", "Leave it empty to connect an account in the browser.")
        params = fields["oauth_params"]
        fields["oauth_params"] = JSONBox(label=params.label, help_text=params.help_text, required=False)
        uses = {"name", "secret", *Credential.USES[kind]}
        uses |= {"client_auth"} if "token_url" in uses else set()
        self.fields = {name: field for name, field in fields.items() if name in uses}
        for name in uses & set(Credential.NEEDED):
            self.fields[name].required = True
        self.order_fields(self.field_order)

    def clean_name(self) -> str:
        name = self.cleaned_data["name"]
        if self.taken is not None and self.taken.filter(name=name).exists():
            raise ValidationError("You have a credential of this name. Replace that one, or choose another name.")
        return name
