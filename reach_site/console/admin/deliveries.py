"""Deliveries, and the endpoints and chat bots that they go to."""

from datetime import timedelta
from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet, prefetch_related_objects
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.utils import timezone

from notify import actions, event_types
from notify import messages as notify_messages
from notify.models import Bot, Delivery, Endpoint
from reach_core import jsonio
from reach_site.console.admin.base import ConfigAdmin, deed, page
from reach_site.console.admin.listing import Filters, HistoryAdmin, any_of, any_row
from reach_site.console.site import site
from reach_site.console.templatetags.console import admin_url, brief, link, pill, short_id, tags


def _previews() -> QuerySet[Delivery]:
    return Delivery.objects.defer("data", "destination").prefetch_related("tenant", "endpoint")


class DeliveryFilters(Filters):
    state = any_of("State", Delivery.State.choices)
    endpoint = any_row("Endpoint", Endpoint.objects.only("name"))


@admin.register(Delivery, site=site)
class DeliveryAdmin(HistoryAdmin):
    filters = DeliveryFilters
    table = "deliveries"
    when_empty = "Each message to an endpoint, a callback or a chat is listed here."

    def listed(self) -> QuerySet[Any]:
        return _previews()

    @page()
    def show(self, request: HttpRequest, delivery: Delivery) -> HttpResponse:
        prefetch_related_objects([delivery], "endpoint", "attempts")
        data = jsonio.loads(jsonio.dumps(notify_messages.of_delivery(delivery, delivery.task).data))
        replayable = delivery.state != Delivery.State.SENDING and delivery.type not in event_types.INTERMEDIATE
        title = short_id(delivery.pk)
        return self.render(request, "delivery", delivery, title, delivery=delivery, data=data, replayable=replayable)

    @deed
    def replay(self, request: HttpRequest, delivery: Delivery) -> str:
        actions.replay(delivery)
        return "It is sent again, under the same id."


@admin.register(Endpoint, site=site)
class EndpointAdmin(ConfigAdmin):
    intro = "Where results and alerts are sent: webhooks, Redis Streams and chats."
    when_empty = "A tenant's endpoint gets its results. One without a tenant gets the system's alerts."
    list_display = ["name", "state", "belongs_to", "type", "address"]
    list_select_related = ["tenant"]
    list_filter = ["type", "enabled", "tenant"]
    search_fields = ["name", "url", "tenant__name"]
    sections = {
        "": ["name", "tenant", "enabled"],
        "Where": ["type", "url", "secret", "stream"],
        "What": ["events", "sub_tasks", "language"],
    }
    conditional_fields = {"stream": "type == 'redis_stream'"}

    @page("Overview")
    def show(self, request: HttpRequest, endpoint: Endpoint, secret: str = "") -> HttpResponse:
        context: dict[str, Any] = {
            "state": self.state(endpoint),
            "events": sorted(endpoint.subscribed),
            "secret": secret,
        }
        deliveries = _previews().filter(endpoint=endpoint).order_by("-pk")[:20]
        return self.render(request, "endpoint", endpoint, endpoint=endpoint, deliveries=deliveries, **context)

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        had_secret = bool(obj.secret)
        obj.save()
        obj.generated_secret = "" if had_secret else obj.secret.reveal()

    def response_add(self, request: HttpRequest, obj: Any, post_url_continue: Any = None) -> HttpResponse:
        if obj.generated_secret:
            return self.show(request, obj, obj.generated_secret)
        return super().response_add(request, obj, post_url_continue)

    @deed
    def send_test(self, request: HttpRequest, endpoint: Endpoint) -> HttpResponse:
        delivery = actions.send_test(endpoint)
        messages.success(request, "A test message is on its way.")
        return redirect(admin_url(delivery))

    @deed
    def rotate_secret(self, request: HttpRequest, endpoint: Endpoint) -> HttpResponse:
        return self.show(request, endpoint, actions.rotate_secret(endpoint))

    @deed
    def enable(self, request: HttpRequest, endpoint: Endpoint) -> str:
        actions.set_enabled(endpoint, True)
        return "The endpoint is enabled. Replay what it missed."

    @deed
    def replay_failed(self, request: HttpRequest, endpoint: Endpoint) -> str:
        days = {"1": 1, "7": 7}.get(request.POST.get("days", ""), 3650)
        count = actions.replay_since(endpoint, timezone.now() - timedelta(days=days))
        return f"{count:,} deliver{pluralize(count, 'y is,ies are')} sent again."

    def state(self, endpoint: Endpoint) -> str:
        return pill("disabled" if not endpoint.enabled else "failing" if endpoint.failing_since else "enabled")

    @admin.display(description="tenant", ordering="tenant__name")
    def belongs_to(self, endpoint: Endpoint) -> str:
        return link(endpoint.tenant, "Operator's alerts")

    def address(self, endpoint: Endpoint) -> str:
        return brief(endpoint.url, 60)


@admin.register(Bot, site=site)
class BotAdmin(ConfigAdmin):
    intro = "Apps on Slack, Feishu, Lark or DingTalk. A message to one becomes a task."
    when_empty = "Add a bot, then give its events URL to the platform."
    list_display = ["name", "state", "owner", "type", "default_skills"]
    list_select_related = ["tenant"]
    search_fields = ["name", "tenant__name"]
    sections = {
        "": ["name", "tenant", "type", "language", "enabled"],
        "From the platform": ["secret", "token", "app_id", "app_secret"],
        "Which skills a message needs": ["rules", "classifier", "skills"],
        "For the platform": ["events_url"],
    }

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return ["events_url"] if obj else []

    @admin.display(description="Events URL")
    def events_url(self, bot: Bot) -> str:
        return bot.events_url

    def state(self, bot: Bot) -> str:
        return pill("enabled" if bot.enabled else "disabled")

    def default_skills(self, bot: Bot) -> str:
        return tags(bot.skills, 3)
