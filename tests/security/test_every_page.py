"""Walks every page and form of the admin and the portal as those who must not see it. A new page joins unasked."""

import pytest
from django.test import Client

from reach_site.console.signin.roles import Role
from registry.models import Member
from tests.security.routes import PRIVATE, pages
from tests.support.browser import make_user, signed_in

PUBLIC = {
    "/",
    "/login/",
    "/logout/",
    "/login/oidc/",
    "/login/oidc/callback/",
    "/admin/login/",
    "/admin/logout/",
    "/portal/-/join/{token}/",
}


def member_of(tenant):
    return Member.objects.create(tenant=tenant, user=make_user(f"of-{tenant}", Role.MEMBER)).user


def visit(client, page, path):
    reply = client.generic(page.method, path)
    assert reply.status_code < 500 and PRIVATE not in reply.text, (page.method, path)
    return reply


def turned_away(reply):
    return reply.status_code in (403, 404, 405) or reply.get("Location", "").startswith(("/login/", "/admin/login/"))


def one_path(page, victim):
    return next(page.paths([*victim.ids, "registry"], victim.tenant.name))


def protected():
    found = pages()
    assert {page.template for page in found} >= PUBLIC and len(found) > 200
    # An API path that nothing serves is answered by one view, which only says so.
    return [page for page in found if page.template not in PUBLIC and "api/" not in page.pattern]


def test_public_pages_show_nothing_of_a_tenant(victim):
    for page in pages():
        if page.template in PUBLIC:
            visit(Client(), page, one_path(page, victim))


def test_every_other_page_needs_a_sign_in_and_takes_no_key(victim, intruder):
    client = Client(headers={"Authorization": f"Bearer {victim.tokens['tenant']}"})
    for page in protected():
        assert turned_away(visit(client, page, one_path(page, victim))), page


def test_another_tenants_member_reads_and_changes_nothing(victim, outsider, intruder):
    client = signed_in(member_of(outsider))
    own_key = f"/keys/{intruder.key.pk}/"
    for page in protected():
        if not page.template.startswith("/portal/"):
            assert turned_away(visit(client, page, one_path(page, victim))), page
            continue
        reply = visit(client, page, one_path(page, victim))
        assert turned_away(reply) or "{tenant}" not in page.template, page
        # The victim's ids, under the member's own tenant.
        for path in page.paths(victim.ids, outsider.name):
            if own_key not in path:
                assert turned_away(visit(client, page, path)) or "{pk}" not in page.template, (page.method, path)


def test_a_member_finds_something_behind_those_ids(victim):
    client = signed_in(member_of(victim.tenant))
    shown = [
        page for page in protected() if page.method == "GET" and "{pk}" in page.template and "{tenant}" in page.template
    ]
    for page in shown:
        assert any(client.get(path).status_code != 404 for path in page.paths(victim.ids, victim.tenant.name)), page
    assert len(shown) > 5


@pytest.mark.parametrize("start", ["/admin/", "/portal/"])
def test_no_form_is_taken_from_another_site(victim, start):
    client = Client(enforce_csrf_checks=True)
    client.force_login(member_of(victim.tenant) if start == "/portal/" else make_user("root", Role.ADMINISTRATOR))
    for page in protected():
        if page.method == "POST" and page.template.startswith(start):
            assert visit(client, page, one_path(page, victim)).status_code == 403, page
