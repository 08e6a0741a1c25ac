from django.http import HttpResponse

from notify import actions, adapters
from notify.models import Delivery, Endpoint
from reach_site.portal.forms import EndpointForm, ReplayForm
from reach_site.portal.views.base import Section, deed, form_page, page, refusals_on

_ROTATED = "For 24 hours, messages carry the old secret's signature too."


class Endpoints(Section):
    name = "endpoints"
    model = Endpoint

    @page("")
    def index(self, secret: str = "", remark: str = "") -> HttpResponse:
        return self.render("endpoints", "Endpoints", endpoints=self.rows(), secret=secret, remark=remark)

    @form_page("new/")
    def add(self) -> HttpResponse:
        types = dict(
            sorted(adapters.endpoint_types(), key=lambda kind: (kind[0] != "webhook", kind[0] != "redis_stream"))
        )
        chosen = self.request.GET.get("type", "")
        endpoint = Endpoint(tenant=self.tenant, type=chosen if chosen in types else "webhook")
        form = EndpointForm(self.posted, endpoint)
        if not self._saved(form):
            return self.render("endpoint_form", "Add an endpoint", form=form, types=types, chosen=endpoint.type)
        if endpoint.adapter.signs and not form.cleaned_data["secret"]:
            return self.show(endpoint, endpoint.secret.reveal())
        return self.done("The endpoint is added. Send it a test.", "show", endpoint.pk)

    @page("<int:pk>/")
    def show(self, endpoint: Endpoint, secret: str = "", remark: str = "") -> HttpResponse:
        # The endpoint is the tenant's. Naming the tenant again could make the database pick the wider index.
        latest = Delivery.objects.filter(endpoint=endpoint).defer("data", "destination").order_by("-pk")[:15]
        return self.render(
            "endpoint",
            endpoint.name,
            endpoint=endpoint,
            events=sorted(endpoint.subscribed),
            deliveries=latest,
            replay=ReplayForm(),
            secret=secret,
            remark=remark,
        )

    @form_page("<int:pk>/edit/")
    def edit(self, endpoint: Endpoint) -> HttpResponse:
        title, form = f"Edit {endpoint}", EndpointForm(self.posted, endpoint)
        if self._saved(form):
            return self.done("The endpoint is saved.", "show", endpoint.pk)
        return self.render("endpoint_form", title, form=form, endpoint=endpoint)

    @deed("<int:pk>/test/")
    def send_test(self, endpoint: Endpoint) -> HttpResponse:
        return self.done("A test message was queued.", "deliveries-show", actions.send_test(endpoint).pk)

    @deed("<int:pk>/rotate/")
    def rotate(self, endpoint: Endpoint) -> HttpResponse:
        return self.show(endpoint, actions.rotate_secret(endpoint), _ROTATED)

    @deed("<int:pk>/enable/")
    def enable(self, endpoint: Endpoint) -> HttpResponse:
        actions.set_enabled(endpoint, True)
        return self.done("The endpoint is enabled. Replay what it missed.", "show", endpoint.pk)

    @deed("<int:pk>/disable/")
    def disable(self, endpoint: Endpoint) -> HttpResponse:
        actions.set_enabled(endpoint, False)
        return self.done("The endpoint is disabled.", "show", endpoint.pk)

    @deed("<int:pk>/replay/")
    def replay(self, endpoint: Endpoint) -> HttpResponse:
        return self.done(ReplayForm(self.posted).replay(endpoint), "show", endpoint.pk)

    @deed("<int:pk>/delete/")
    def delete(self, endpoint: Endpoint) -> HttpResponse:
        endpoint.delete()
        return self.done(f"{endpoint} is deleted.", "index")

    @deed("callback-secret/")
    def show_callback_secret(self) -> HttpResponse:
        return self.index(actions.callback_secret(self.tenant).secret.reveal())

    @deed("callback-secret/rotate/")
    def rotate_callback_secret(self) -> HttpResponse:
        return self.index(actions.rotate_secret(actions.callback_secret(self.tenant)), _ROTATED)

    def _saved(self, form: EndpointForm) -> bool:
        if form.is_valid():
            with refusals_on(form):
                actions.save_endpoint(form.filled())
        return form.is_valid()
