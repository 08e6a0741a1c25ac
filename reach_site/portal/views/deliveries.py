from django.db.models import prefetch_related_objects
from django.http import HttpResponse

from notify import actions, event_types, messages
from notify.models import Delivery, Endpoint
from reach_core import jsonio
from reach_site.portal.forms import DeliveryFilters, ReplayForm
from reach_site.portal.views.base import Section, deed, page


class Deliveries(Section):
    name = "deliveries"
    model = Delivery

    @page("")
    def index(self) -> HttpResponse:
        filters = DeliveryFilters(self.request.GET, self.own(Endpoint.objects.only("name")))
        rows = self.rows().defer("data", "destination").prefetch_related("endpoint")
        found = filters.page(self.request, self.tenant, rows)
        return self.render("deliveries", "Deliveries", filters=filters, page=found, replay=ReplayForm())

    @page("<uuid:pk>/")
    def show(self, delivery: Delivery) -> HttpResponse:
        prefetch_related_objects([delivery], "endpoint")
        return self.render(
            "delivery",
            delivery.type,
            delivery=delivery,
            attempts=delivery.attempts.order_by("-number")[:100],
            body=jsonio.loads(messages.of_delivery(delivery, delivery.task).body()),
            replayable=delivery.type not in event_types.INTERMEDIATE,
        )

    @deed("<uuid:pk>/replay/")
    def replay(self, delivery: Delivery) -> HttpResponse:
        actions.replay(delivery)
        return self.done("It was queued again, under the same id.", "show", delivery.pk)

    @deed("replay/")
    def replay_since(self) -> HttpResponse:
        return self.done(ReplayForm(self.posted).replay(self.tenant), "index")
