from datetime import timedelta
from decimal import Decimal
from typing import Any

from django.conf import settings
from django.http import HttpResponse
from django.utils import timezone

from gateway import spending
from gateway.credentials import actions as credentials
from gateway.models import Call
from notify.models import Endpoint
from reach_core.ids import first_id_at
from reach_site.console.figures import load, previews
from reach_site.portal.views.base import Section, page
from registry.models import Key, Tool, ToolLimit


class Overview(Section):
    name = "overview"

    @page("")
    def index(self) -> HttpResponse:
        tenant = self.tenant
        spent = {tool: cost for (owner, tool), cost in spending.spent_this_month().items() if owner == tenant.pk}
        last_minute = Call.objects.filter(pk__gte=first_id_at(timezone.now() - timedelta(minutes=1)))
        endpoints = list(self.own(Endpoint.objects.all()))
        return self.render(
            "overview",
            "Overview",
            running=load.running_by_tenant()[tenant.pk],
            waiting=load.waiting_by_tenant()[tenant.pk],
            calls=self.own(last_minute).count(),
            spent=spent.pop(None, 0),
            tools=self._by_tool(spent),
            tasks=self.own(previews.tasks()).order_by("-pk")[:8],
            endpoints=endpoints,
            troubled=[each for each in endpoints if each.disabled_reason or (each.enabled and each.failing_since)],
            lapsed=[
                credential
                for credential in credentials.visible_to(tenant)
                if credentials.status(credential, tenant.pk).state == "needs_reconnecting"
            ],
            has_key=self.own(Key.objects.filter(revoked_at=None)).exists(),
            public_url=settings.REACH_PUBLIC_URL,
        )

    def _by_tool(self, spent: dict[Any, Decimal]) -> list[tuple[str, Decimal, ToolLimit]]:
        limits = {limit.tool_id: limit for limit in self.own(ToolLimit.objects.all())}
        tools = Tool.objects.filter(pk__in=[*spent, *limits]).values_list("pk", "name")
        rows = [(name, spent.get(pk, Decimal()), limits.get(pk) or ToolLimit()) for pk, name in tools]
        return sorted(rows, key=lambda row: -row[1])
