from typing import Any

from django.contrib import admin
from django.db.models import QuerySet

from reach_site.console.admin.listing import Filters, HistoryAdmin, any_of, exactly
from reach_site.console.site import site
from registry.models import Change


class ChangeFilters(Filters):
    door = any_of("Door", Change.Door.choices)
    actor = exactly("Who")
    object_name = exactly("What changed")


@admin.register(Change, site=site)
class ChangeAdmin(HistoryAdmin):
    filters = ChangeFilters
    table = "changes"
    when_empty = "Changes made through the admin, the API, the portal or a manifest are listed here."

    def listed(self) -> QuerySet[Any]:
        return Change.objects.prefetch_related("tenant")
