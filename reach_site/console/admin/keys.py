from typing import Any

from django.contrib import admin
from django.http import HttpRequest, HttpResponse

from reach_site.console.admin.base import ConfigAdmin, deed, page
from reach_site.console.site import site
from reach_site.console.templatetags.console import ago, link, pill
from registry import keys
from registry.models import Key


@admin.register(Key, site=site)
class KeyAdmin(ConfigAdmin):
    intro = "A tenant's key submits tasks. An agent's key claims them."
    when_empty = "Make one for each program that talks to this server."
    list_display = ["key", "name", "belongs_to", "state", "last_used", "expires"]
    list_select_related = ["tenant", "agent"]
    list_filter = ["tenant"]
    search_fields = ["name", "prefix", "tenant__name", "agent__name"]
    ordering = ["-pk"]

    @page("Overview")
    def show(self, request: HttpRequest, key: Key, token: str = "") -> HttpResponse:
        return self.render(request, "key", key, key=key, state=key.state, token=token)

    @deed
    def revoke(self, request: HttpRequest, key: Key) -> str:
        keys.revoke(key)
        return "The key is revoked. It stops working within a second."

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return ["tenant", "agent"] if obj else []

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        if change:
            obj.save(update_fields=form.changed_data)  # A whole save could undo a revocation.
        else:
            obj.token = keys.issue(obj)

    def response_add(self, request: HttpRequest, obj: Any, post_url_continue: Any = None) -> HttpResponse:
        # Shown in this reply, so that the token passes through no session or cookie.
        return self.show(request, obj, obj.token)

    @admin.display(ordering="prefix")
    def key(self, key: Key) -> str:
        return str(key)

    def belongs_to(self, key: Key) -> str:
        return link(key.tenant or key.agent)

    def state(self, key: Key) -> str:
        return pill(key.state)

    @admin.display(ordering="last_used_at")
    def last_used(self, key: Key) -> str:
        return ago(key.last_used_at) if key.last_used_at else "Never"

    @admin.display(ordering="expires_at")
    def expires(self, key: Key) -> str:
        return ago(key.expires_at) if key.expires_at else "Never"
