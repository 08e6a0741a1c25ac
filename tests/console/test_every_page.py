"""What must hold on all pages."""

import re
from decimal import Decimal

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from dispatch.models import Task
from gateway.models import Call, McpServer
from notify.models import Endpoint
from reach_site.console.signin.roles import Role
from reach_site.console.site import site
from reach_site.console.templatetags.console import admin_url
from registry.models import Agent, Change, Credential, Tool
from tests.console.world import fixed_pages
from tests.support.browser import make_user, signed_in

MARKUP = "\"'><img src=x x-init=alert(1)><script>alert(1)</script>"


def test_an_empty_install_shows_every_page_and_the_first_steps(admin):
    for url in fixed_pages():
        assert admin.get(url).status_code == 200, url
    assert "Three steps" in admin.get("/admin/").text
    assert 'id="changelist-search"' not in admin.get("/admin/registry/agent/").text
    assert "Search agents" in admin.get("/admin/registry/agent/?q=x").text


@pytest.mark.parametrize("role", [Role.OPERATOR, Role.READ_ONLY])
def test_markup_shows_as_text_and_no_script_is_inline(world, role):
    client, shown = signed_in(make_user("someone", role)), 0
    for url in world.fill(MARKUP):
        reply = client.get(url, follow=True)
        if role == Role.READ_ONLY and re.search("/(add|delete|try-it|trim|import)/", url):
            assert reply.status_code == 403, url
            continue
        assert reply.status_code == 200, url
        assert "<img src=x" not in reply.text and "<script>" not in reply.text, url
        assert "script-src 'self' 'unsafe-eval'" in reply["Content-Security-Policy"].split("; "), url
        shown += "&lt;img src=x" in reply.text
    assert shown > 25


@pytest.mark.parametrize("url", ["/login/", "/api/docs", "/no-such-page"])
def test_pages_outside_the_admin_allow_no_eval(db, url):
    assert "script-src 'self'" in Client().get(url)["Content-Security-Policy"].split("; ")


def test_only_staff_see_any_page(world):
    visitor, member = Client(), signed_in(make_user("member", Role.MEMBER))
    for url in world.fill("text"):
        for client in (visitor, member):
            assert client.get(url).url.startswith("/admin/login/"), url


def test_read_only_users_can_do_nothing(world):
    reader = signed_in(make_user("reader", Role.READ_ONLY))
    world.fill("text")
    tried = 0
    for model, admin in site._registry.items():
        start = f"/admin/{model._meta.app_label}/{model._meta.model_name}/{model.objects.first().pk}/"
        names = [*admin._routes, "delete", *(["change"] if hasattr(admin, "sections") else [])]
        for name in set(names) - {"show"}:
            assert reader.post(f"{start}{name.replace('_', '-')}/").status_code == 403, (model, name)
            tried += 1
    assert tried > 40


def test_queries_do_not_grow_with_the_rows(world, admin):
    def counts(urls):
        for url in urls:
            with CaptureQueriesContext(connection) as queries:
                admin.get(url)
            # The registry's cache checks its revisions by the clock.
            yield [query["sql"] for query in queries if "registry_revision" not in query["sql"]]

    urls = world.fill("text")
    few = list(counts(urls))
    world.fill("text")
    for url, before, after in zip(urls, few, counts(urls), strict=True):
        assert len(after) <= len(before) <= 32, url
        assert not [sql for sql in after if re.search(r'COUNT\(\*\).* FROM "(dispatch_task|gateway_call)"$', sql)], url


def test_any_text_that_json_allows_can_be_shown(world, admin):
    odd = "half \ud83d, nul \x00, \\u12 and 表"
    held = world.start(input=odd)
    call = world.call(world.tool(reply={"text": odd}, method="POST"), {"text": odd}, held)
    for url in ("/admin/dispatch/task/", f"/admin/dispatch/task/{held.id}/", f"/admin/gateway/call/{call.pk}/"):
        assert "half \\ud83d" in admin.get(url).text, url


@pytest.mark.parametrize(
    "url",
    [
        "/admin/dispatch/task/?before=nonsense&tenant=x&state=%00",
        "/admin/gateway/call/?status=failed&before=1&session_id=%00",
        f"/admin/registry/change/?before={10**30}",
        "/admin/find/?q=%00%ff",
    ],
)
def test_a_mangled_address_is_no_error(admin, url):
    assert admin.get(url).status_code == 200


def test_read_only_users_see_no_secret_that_was_pasted_into_a_plain_field(world, admin):
    urls = world.fill("text")
    address = f"{world.upstream.url}/hooks/hush-1?api_key=hush-1"
    fixed = {"token": "hush-3", "options": [{"value": "hush-4"}]}
    tool = world.tool("pasted", headers={"X-Account": "hush-2"}, fixed=fixed | {"dropped": "hush-5"})
    urls += [admin_url(world.call(tool)), *(admin_url(tool, page) for page in ("show", "change", "history"))]
    tool.endpoint, tool.fixed, endpoint = address, fixed, Endpoint.objects.get()
    endpoint.url = address
    tool.save()
    endpoint.save()
    Tool.objects.update(endpoint=address)
    McpServer.objects.update(endpoint=address)
    Agent.objects.update(address=address)
    Credential.objects.update(token_url=address)
    reader = signed_in(make_user("reader", Role.READ_ONLY))
    assert [url for url in urls if "hush-" in reader.get(url, follow=True).text] == []
    assert "pasted" not in reader.get("/admin/registry/tool/?q=hush-1").text
    assert "hook1" not in reader.get("/admin/notify/endpoint/?q=hush-1").text
    assert "/hooks/hush-1" in admin.get(admin_url(tool, "history")).text
    assert reader.get("/admin/registry/tool/?endpoint__contains=hush-1").status_code == 400
    assert all(f"hush-{n}" in admin.get(admin_url(tool, "change")).text for n in (1, 2, 3, 4))


@pytest.mark.parametrize("role", [Role.OPERATOR, Role.READ_ONLY])
def test_odd_stored_json_breaks_no_page(world, role):
    urls, text = world.fill("text"), "half \ud83d nul \x00"
    odd = {text: [Decimal("0.1234567890123456789"), Decimal("1e400"), text]}
    Task.objects.update(input=odd, result=odd, error=odd, checkpoint=odd, skills=[text])
    Call.objects.update(arguments=odd, prepared=odd)
    Tool.objects.update(fixed=odd, request_schema={"properties": {"state": {"enum": odd[text]}}})
    Agent.objects.update(skills=[text], tools=[text])
    Change.objects.update(fields={"fixed": [None, odd]})
    client = signed_in(make_user("someone", role))
    client.raise_request_exception = False
    assert [url for url in urls if client.get(url, follow=True).status_code == 500] == []


def test_a_credential_that_tenants_connect_shows_the_portals_redirect_uri(admin):
    oauth = {"authorize_url": "http://127.0.0.1:1/a", "token_url": "http://127.0.0.1:1/t", "client_id": "app"}
    credential = Credential.objects.create(name="crm", type="oauth2_refresh_token", **oauth)
    assert credential.connects_per_tenant
    assert "/portal/-/connected/" in admin.get(admin_url(credential)).text


def test_a_delivery_that_has_failed_once_is_retrying_on_its_own_page_too(world, admin):
    [url] = [url for url in world.fill("text") if re.search(r"/delivery/.+", url)]
    assert ">retrying<" in admin.get(url).text
