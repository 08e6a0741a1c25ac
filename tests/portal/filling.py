"""A tenant with something on every page of its portal."""

import inspect

from django.urls import reverse

from dispatch import reporting
from notify import actions
from notify.models import Delivery, DeliveryAttempt, Endpoint
from reach_site.portal import urls
from registry import keys
from registry.models import Credential, Key, ToolLimit


def fill(world, text, n=1):
    """One more of everything, with `text` wherever someone can put it. Returns a row's id for each section."""
    tenant = world.tenant
    endpoint = actions.create_endpoint(tenant, name=f"hook{n}", url=f"{world.upstream.url}/hook")
    keys.issue(key := Key(tenant=tenant, name=text))
    oauth = {"token_url": world.upstream.url, "authorize_url": world.upstream.url, "client_id": text, "scope": text}
    credential = Credential.objects.create(name=f"crm{n}", tenant=tenant, type="oauth2_refresh_token", **oauth)
    credential.grants.create(problem=text)
    tool = world.tool(f"search{n}", {"message": text}, 400, method="POST", cost=2)
    ToolLimit.objects.create(tenant=tenant, tool=tool, calls_per_minute=100, cost_per_month=10)
    held = world.start(input={text: text}, session_id=text, user_id=text)
    world.report(held, reporting.Progress(message=text), reporting.Output(text=text))
    world.submit(under=held, input=text, skills=["other"])
    world.call(tool, {}, held)
    world.report(held, reporting.Fail(error=text))
    delivery = Delivery.objects.get(task=held.id, endpoint=endpoint)
    Delivery.objects.filter(pk=delivery.pk).update(last_error=text, attempt_count=1, failures=1)
    DeliveryAttempt.objects.create(
        delivery=delivery, number=1, started_at=delivery.created_at, duration_ms=4, error=text, response=text
    )
    Endpoint.objects.filter(pk=endpoint.pk).update(failing_since=delivery.created_at, last_error=text)
    rows = {"endpoints": endpoint, "deliveries": delivery, "keys": key, "credentials": credential}
    return {"tasks": held.id, **{section: row.pk for section, row in rows.items()}}


def routes(tenant, ids=None):
    """(method, address, whether it names a row) of every page of a tenant. Without `ids`, of those that name none."""
    for pattern in urls.urlpatterns:
        takes = pattern.pattern.converters
        if "tenant" in takes and (ids or "pk" not in takes):
            section = inspect.unwrap(pattern.callback).__self__
            args = [tenant.name, *([ids[section.name]] if "pk" in takes else [])]
            method = getattr(section, pattern.default_args["method"]).methods[0]
            yield method, reverse(f"portal:{pattern.name}", args=args), "pk" in takes


def pages(tenant, ids=None):
    return [url for method, url, _ in routes(tenant, ids) if method == "GET"]
