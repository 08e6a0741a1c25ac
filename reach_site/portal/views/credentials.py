from typing import Any

from django.conf import settings
from django.contrib.auth.decorators import login_required
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse
from django.views.decorators.cache import never_cache

from gateway.credentials import actions, connecting
from reach_site.portal.forms import CredentialForm
from reach_site.portal.views.base import Section, deed, form_page, notice, page, refusals_on
from registry.lookups import own_or_shared
from registry.models import Credential, Tool

_CONNECTING = "portal_connecting"


def redirect_uri() -> str:
    """One for all tenants, since a provider accepts only those registered with it."""
    return settings.REACH_PUBLIC_URL + reverse("portal:connected")


@never_cache
@login_required
def connected(request: HttpRequest) -> HttpResponse:
    if _CONNECTING not in request.session:
        return notice(request, "Not connected", "No connection was begun in this browser. Start again.", 400)
    return Credentials.serve(request, request.session[_CONNECTING]["tenant"], "finish_connecting")


class Credentials(Section):
    name = "credentials"

    def rows(self) -> QuerySet[Credential]:
        return actions.visible_to(self.tenant)

    @page("")
    def index(self) -> HttpResponse:
        rows = [(credential, actions.status(credential, self.tenant.pk)) for credential in self.rows()]
        tools = Tool.objects.filter(own_or_shared(self.tenant.pk), enabled=True).exclude(credential="")
        lacking = tools.exclude(credential__in=self.rows().values("name")).exclude(
            credential__in=Credential.objects.filter(shared=True).values("name")
        )
        wanted = lacking.order_by("credential").values_list("credential", flat=True).distinct()[:50]
        return self.render("credentials", "Credentials", rows=rows, wanted=wanted)

    @form_page("new/")
    def add(self) -> HttpResponse:
        taken = self.own(Credential.objects.all())
        initial = {"name": self.request.GET.get("name", "")}
        return self._form("Add a credential", Credential.Type.BEARER, initial, taken=taken)

    @form_page("<int:pk>/replace/")
    def replace(self, credential: Credential) -> HttpResponse:
        credential = self._own(credential)
        initial = {name: getattr(credential, name) for name in CredentialForm.READABLE}
        return self._form(f"Replace {credential}", credential.type, initial, taken=None)

    @deed("<int:pk>/delete/")
    def delete(self, credential: Credential) -> HttpResponse:
        self._own(credential).delete()
        return self.done(f"{credential} is deleted.", "index")

    @deed("<int:pk>/connect/")
    def connect(self, credential: Credential) -> HttpResponse:
        url, pending = connecting.begin(credential, self.tenant.pk, redirect_uri())
        self.request.session[_CONNECTING] = {"tenant": self.tenant.name, "pending": pending}
        # A redirect would count as the form's target, which the content security policy confines to this site.
        response = notice(self.request, f"Connecting {credential}", "Taking you to the provider.", onward=url)
        response["Refresh"] = f"0; url={url}"
        return response

    def finish_connecting(self) -> HttpResponse:
        credential = connecting.finish(self.request.session.pop(_CONNECTING)["pending"], self.request.GET.dict())
        return self.done(f"{credential} is connected.", "index")

    @deed("<int:pk>/disconnect/")
    def disconnect(self, credential: Credential) -> HttpResponse:
        connecting.disconnect(credential, self.tenant.pk)
        return self.done(f"{credential} is disconnected.", "index")

    def _own(self, credential: Credential) -> Credential:
        """An operator's application can be connected to, and no more."""
        return get_object_or_404(self.own(Credential.objects.all()), pk=credential.pk)

    def _form(self, title: str, usual: str, initial: dict[str, Any], taken: QuerySet[Any] | None) -> HttpResponse:
        chosen = self.request.GET.get("type", "")
        chosen = chosen if chosen in Credential.USES else usual
        form = CredentialForm(self.posted, chosen, initial, taken)
        if form.is_valid():
            with refusals_on(form):
                values = {**form.cleaned_data, "type": chosen}
                credential, _ = actions.replace_own(self.tenant, values.pop("name"), values)
                return self.done(f"{credential} is saved.", "index")
        types = dict(Credential.Type.choices)
        context = {"types": types, "chosen": chosen, "replacing": taken is None, "redirect_uri": redirect_uri()}
        return self.render("credential_form", title, form=form, **context)
