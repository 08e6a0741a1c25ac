"""What must hold on all of the portal's pages."""

import re

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from registry.models import Change
from tests.console.test_every_page import MARKUP
from tests.portal.conftest import member_of
from tests.portal.filling import fill, pages, routes
from tests.support.browser import signed_in


def test_only_a_tenants_members_reach_its_pages_and_rows(world, tenant, outsider, owner, stranger, operator):
    ids, staff = fill(world, "acme's own"), signed_in(operator)
    logged = Change.objects.count()
    for _, url, _ in routes(tenant, ids):
        assert Client().post(url).url.startswith("/login/"), url
    for method, url, _ in routes(tenant, ids):
        assert [client.generic(method, url).status_code for client in (stranger, staff)] == [404, 404], url
    named = [(method, url) for method, url, names_row in routes(outsider, ids) if names_row]
    assert len(named) > 15
    for method, url in named:
        assert stranger.generic(method, url).status_code == 404, url
    for url in pages(outsider):
        assert not re.search("acme|hook1|crm1|search1", stranger.get(url).text), url
    assert Change.objects.count() == logged
    assert {owner.get(url).status_code for url in pages(tenant, ids)} == {200}


def test_a_link_changes_nothing_and_a_form_needs_its_token(world, tenant, owner):
    strict = Client(enforce_csrf_checks=True)
    strict.cookies = owner.cookies
    for method, url, _ in routes(tenant, fill(world, "text")):
        assert strict.post(url).status_code == 403, url
        assert owner.get(url).status_code == (405 if method == "POST" else 200), url


def test_markup_shows_as_text_and_no_page_is_cached_or_leads_to_the_admin(world, tenant, owner):
    shown = 0
    for url in pages(tenant, fill(world, MARKUP)):
        reply = owner.get(url)
        assert not re.search("<img src=x|<script>|/admin/", reply.text), url
        assert "script-src 'self'" in reply["Content-Security-Policy"].split("; ")
        assert "no-store" in reply["Cache-Control"]
        shown += "&lt;img src=x" in reply.text
    assert shown >= 9


def test_queries_do_not_grow_with_the_rows(world, tenant, owner):
    def queries_of(url):
        with CaptureQueriesContext(connection) as queries:
            owner.get(url)
        return [query["sql"] for query in queries if "registry_revision" not in query["sql"]]

    few = {url: queries_of(url) for url in pages(tenant, fill(world, "text"))}
    fill(world, "text", 2)
    fill(world, "text", 3)
    for url, before in few.items():
        assert len(queries_of(url)) <= len(before) <= 18, url
        assert all('"id" >= ' in sql for sql in before if "COUNT(" in sql), url


def test_a_member_of_several_tenants_chooses_and_a_disabled_one_is_closed(tenant, outsider, owner, operator):
    both = signed_in(member_of(tenant, outsider, name="platform-team"))
    assert owner.get("/portal/").url == "/portal/acme/"
    assert re.findall(r'href="/portal/(\w+)/"', both.get("/portal/").text) == ["acme", "globex"]
    assert "in no tenant" in signed_in(operator).get("/portal/").text
    tenant.enabled = False
    tenant.save()
    assert {both.generic(method, url).status_code for method, url, _ in routes(tenant)} == {403}
    assert both.get("/portal/globex/").status_code == 200


@pytest.mark.parametrize(
    ("url", "status"),
    [
        ("acme/tasks/?before=nonsense&state=%00&session_id=%00", 200),
        ("acme/deliveries/?endpoint=x&before=1", 200),
        (f"acme/keys/?before={10**30}", 200),
        ("acme/endpoints/new/?type=callback", 200),
        ("acme/credentials/new/?type=%00&name=%00", 200),
        (f"acme/endpoints/{10**30}/", 404),
        ("%00/", 404),
        ("-/connected/?state=x", 400),
    ],
)
def test_a_mangled_address_is_no_error(owner, url, status):
    assert owner.get(f"/portal/{url}").status_code == status


@pytest.mark.parametrize("kind", ["session", "user", "trace"])
def test_an_id_is_found_without_walking_the_tenants_tasks(owner, world, kind):
    task = world.submit(session_id="a", user_id="a")
    with CaptureQueriesContext(connection) as queries:
        reply = owner.get("/portal/acme/tasks/", {f"{kind}_id": getattr(task, f"{kind}_id"), "state": "pending"})
    assert str(task.pk) in reply.text
    if connection.vendor != "sqlite":
        return  # PostgreSQL plans by its statistics, and so scans a table this small.
    asked = [query["sql"] for query in queries if "dispatch_task" in query["sql"]]
    steps = [step for sql in asked for *_, step in connection.cursor().execute(f"EXPLAIN QUERY PLAN {sql}").fetchall()]
    assert any(f"task_by_{kind}" in step for step in steps)
    assert all(re.search(rf"task_by_{kind}|[( ]id=\?\)", step) for step in steps if re.match("SCAN|SEARCH", step)), (
        steps
    )
