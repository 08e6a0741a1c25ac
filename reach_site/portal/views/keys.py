from django.http import HttpResponse

from reach_site.console import paging
from reach_site.portal.forms import KeyForm
from reach_site.portal.views.base import Section, deed, form_page, page
from registry import keys
from registry.models import Key


class Keys(Section):
    name = "keys"
    model = Key

    @page("")
    def index(self, token: str = "") -> HttpResponse:
        found = paging.newest(self.request, self.rows())
        return self.render("keys", "Keys", page=found, token=token)

    @form_page("new/")
    def add(self) -> HttpResponse:
        form = KeyForm(self.posted)
        if form.is_valid():
            # Shown in this reply, so that the token passes through no session or cookie.
            return self.index(keys.issue(Key(tenant=self.tenant, **form.cleaned_data)))
        return self.render("form", "Make a key", form=form, submit="Make key")

    @deed("<int:pk>/revoke/")
    def revoke(self, key: Key) -> HttpResponse:
        keys.revoke(key)
        return self.done(f"{key.name or key} is revoked.", "index")
