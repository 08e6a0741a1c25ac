"""What a tenant's member does, in Chromium."""

import pytest
from aiohttp import web
from standardwebhooks import Webhook

from dispatch import reporting
from notify.models import Endpoint
from registry.models import Credential
from tests.console.test_every_page import MARKUP
from tests.portal.conftest import member_of
from tests.portal.filling import fill, pages
from tests.portal.test_invitations import invite
from tests.support.browser import PASSWORD

expect = pytest.importorskip("playwright.sync_api").expect


def test_accept_an_invitation_add_a_webhook_see_it_fail_fix_it_and_replay(
    browse, worker, tenant, outsider, upstream, settings
):
    settings.REACH_DELIVERY_RETRY_S = [0.02]
    page = browse()
    page.goto(invite(tenant))
    for text in ("billing-team", PASSWORD):  # By keyboard alone.
        page.keyboard.type(text)
        page.keyboard.press("Tab")
    page.keyboard.type(PASSWORD)
    page.keyboard.press("Enter")

    page.get_by_role("link", name="Add an endpoint").click()
    page.get_by_label("Name").fill("orders")
    page.get_by_label("URL").fill(f"{upstream.url}/misspelt")
    page.get_by_label("task.cancelled").uncheck()
    page.get_by_role("button", name="Add endpoint").click()
    secret = page.locator("#secret").inner_text()
    page.wait_for_url(f"**/endpoints/{Endpoint.objects.get().pk}/")
    page.reload()
    expect(page.locator("#secret")).to_have_count(0)

    page.get_by_role("button", name="Send a test").click()
    expect(page.locator(".facts .pill")).to_have_text("failed")
    expect(page.get_by_label("The receiver's answer").first).to_contain_text("no such path")
    assert browse(member_of(outsider)).goto(page.url).status == 404

    page.get_by_role("link", name="orders").click()
    expect(page.get_by_text("It began to fail")).to_be_visible()
    page.get_by_role("link", name="Edit").click()
    page.get_by_label("URL").fill(upstream.on("/hook", {}))
    page.get_by_role("button", name="Save").click()
    page.get_by_role("link", name="endpoint.test").click()
    page.get_by_role("button", name="Replay", exact=True).click()
    expect(page.locator(".facts .pill")).to_have_text("delivered")

    first, last = upstream.seen[0], upstream.seen[-1]
    assert (last.path, last.headers["webhook-id"]) == ("/hook", first.headers["webhook-id"])
    assert Webhook(secret).verify(last.body, dict(last.headers))["type"] == "endpoint.test"
    assert Endpoint.objects.get().events == ["task.succeeded", "task.failed"]


def test_connect_an_account_at_a_provider(browse, server, tenant, upstream, settings):
    settings.REACH_PUBLIC_URL = server

    def consent(request):
        back = f"{request.query['redirect_uri']}?code=granted&state={request.query['state']}"
        return web.Response(status=302, headers={"Location": back})

    page = browse(member_of(tenant))
    page.goto("/portal/acme/credentials/new/")
    page.get_by_role("link", name="OAuth2 refresh token").click()
    page.get_by_label("Authorisation URL").fill(upstream.on("/authorize", consent))
    page.get_by_label("Token URL").fill(upstream.on("/token", {"access_token": "a", "refresh_token": "r"}))
    page.get_by_label("Name").fill("crm")
    page.get_by_label("Client ID", exact=True).fill("shop")
    page.get_by_role("button", name="Save credential").click()
    page.get_by_role("button", name="Connect crm").click()
    expect(page.get_by_text("crm is connected")).to_be_visible()
    assert Credential.objects.get(tenant=tenant).grants.get().refresh_token.reveal() == "r"


def test_a_task_is_watched_to_its_end_without_losing_the_focus(browse, world, tenant):
    held = world.start(session_id="s-1")
    page = browse(member_of(tenant))
    page.goto(f"/portal/acme/tasks/{held.id}/")
    page.get_by_role("link", name="s-1").focus()
    world.report(held, reporting.Fail(error="The order is unknown."))
    expect(page.locator(".notice.bad")).to_contain_text("The order is unknown.")
    expect(page.get_by_role("link", name="s-1")).to_be_focused()


def test_every_page_fits_a_phone_and_every_field_has_a_label(browse, world, tenant):
    page = browse(member_of(tenant), viewport={"width": 360, "height": 740})
    unlabelled = """[...document.querySelectorAll("input:not([type=hidden]), select, textarea")]
        .filter((field) => !field.labels.length && !field.ariaLabel).map((field) => field.name)"""
    for url in pages(tenant, fill(world, MARKUP)):
        page.goto(url)
        assert page.evaluate(f"[document.documentElement.scrollWidth, {unlabelled}]") == [360, []], url
