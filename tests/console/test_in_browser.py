"""What an operator does, in Chromium."""

import pytest

from dispatch import reporting
from gateway.models import Call
from reach_site.console.templatetags.console import admin_url
from reach_site.console.tools import importing
from registry.models import Credential, Tool
from tests.console.test_every_page import MARKUP
from tests.support.browser import PASSWORD
from tests.support.waiting import eventually

expect = pytest.importorskip("playwright.sync_api").expect


def card(page, heading):
    return page.locator("section", has=page.get_by_role("heading", name=heading, exact=True))


def test_import_an_api_try_a_tool_and_tighten_its_trim_rule(browse, operator, tenant, upstream):
    limit = {"name": "limit", "in": "query", "schema": {"type": "integer"}}
    paths = {
        "/tickets": {
            "get": {"operationId": "list", "tags": ["read"], "parameters": [limit]},
            "delete": {"operationId": "purge", "tags": ["write"]},
        },
        "/owners": {"get": {"operationId": "owners", "tags": ["read"]}},
    }
    url = upstream.on("/api.json", {"openapi": "3.1.0", "servers": [{"url": "/"}], "paths": paths})
    upstream.on("/tickets", {"items": [{"id": n, "body": "a long story " * 9} for n in range(5)]})
    Credential.objects.create(name="desk", tenant=tenant, secret="desk-token-1")
    page = browse(operator)
    page.goto("/admin/")
    page.get_by_role("link", name="Import OpenAPI").click()
    page.get_by_label("URL", exact=True).fill(url)
    page.get_by_label("Prefix").fill("desk")
    page.get_by_label("Credential").fill("desk")
    page.get_by_role("button", name="Preview").click()
    page.get_by_label("Tag").select_option("read")
    expect(page.get_by_role("heading", name="2 tools")).to_be_visible()
    page.get_by_label("desk.owners").uncheck()
    page.get_by_role("button", name="Import the chosen tools").click()
    page.get_by_role("link", name="desk.list").click()

    page.get_by_role("link", name="Try it").click()
    page.get_by_label("Arguments").fill('{"limit": "5"}')
    page.get_by_role("button", name="Send").click()
    expect(card(page, "Repairs")).to_contain_text("limit")
    expect(card(page, "Request, with secrets masked")).to_contain_text("Authorization: ••••••••")
    expect(card(page, "What the agent gets")).to_contain_text("a long story")
    assert upstream.seen[-1].headers["Authorization"] == "Bearer desk-token-1"

    page.get_by_role("link", name="Adjust trimming").click()
    page.get_by_label("Keep").fill("items.id")
    page.get_by_role("button", name="Preview").click()
    expect(card(page, "With these rules")).not_to_contain_text("a long story")
    expect(card(page, "Last reply")).to_contain_text("a long story")
    page.get_by_role("button", name="Save rules").click()
    expect(page.get_by_text("The trim rules are saved.")).to_be_visible()
    assert list(Tool.objects.values_list("name", "trim")) == [("desk.list", {"keep": ["items.id"]})]


def test_an_uploaded_description_is_previewed(browse, operator):
    text = b"openapi: 3.0.0\nservers: [{url: 'http://127.0.0.1:1'}]\npaths: {/pets: {get: {operationId: list}}}"
    page = browse(operator)
    page.goto("/admin/registry/tool/import/openapi/")
    page.get_by_label("Or a file").set_input_files({"name": "api.yaml", "mimeType": "text/yaml", "buffer": text})
    page.get_by_label("Prefix").fill("pets")
    page.get_by_role("button", name="Preview").click()
    expect(page.get_by_label("pets.list")).to_be_checked()


def test_watch_a_task_go_live_to_completion_with_no_reload(browse, operator, world):
    page, loads = browse(operator), []
    page.goto("/board/")
    page.on("load", lambda _: loads.append(1))
    expect(page.get_by_role("status")).to_have_text("Live")
    world.submit(input=MARKUP)
    expect(page.locator("#waiting")).to_contain_text(MARKUP)
    [held] = world.claim()
    world.report(held, reporting.Progress(message="Reading tickets"), reporting.Output(text="First, "))
    expect(page.locator("#running")).to_contain_text("Reading tickets")
    expect(page.locator("#agents")).to_contain_text("1 of 1000")
    world.report(held, reporting.Output(text=MARKUP))
    expect(page.get_by_label("Streamed output")).to_have_text(f"First, {MARKUP}")
    world.report(held, reporting.Complete(result="done"))
    expect(page.locator("#succeeded")).to_contain_text(MARKUP)
    expect(page.locator("#waiting li, #running li")).to_have_count(0)
    assert not loads


def test_the_board_shows_that_it_is_stale_and_catches_up(browse, operator, world):
    page, sockets, down = browse(operator), [], []
    page.route_web_socket(
        "**/ws/board", lambda ws: ws.close() if down else (sockets.append(ws), ws.connect_to_server())
    )
    page.goto("/board/")
    expect(page.get_by_role("status")).to_have_text("Live")
    down.append(True)
    sockets[0].close()
    expect(page.get_by_role("status")).to_contain_text("Stale")
    world.submit(input="missed")
    down.clear()
    expect(page.locator("#waiting")).to_contain_text("missed")
    expect(page.get_by_role("status")).to_have_text("Live")


def test_find_a_failed_call_from_a_session_id_by_keyboard(browse, operator, world):
    held = world.start(session_id="chat-42")
    world.call(world.tool("zones.create", {"errors": [{"message": "bad zone"}]}, 400), held=held)
    page = browse()
    page.goto("/admin/")
    page.get_by_label("Username").fill("operator")
    page.keyboard.press("Tab")
    page.keyboard.type(f"{PASSWORD}\n")
    expect(page.get_by_role("searchbox")).to_be_visible()
    page.keyboard.type("/chat-42\n")
    card(page, "Failed calls").get_by_role("link", name="zones.create").press("Enter")
    expect(card(page, "Details of the error")).to_contain_text("bad zone")
    page.get_by_role("link", name=str(held.id)[-8:]).press("Enter")
    expect(card(page, "Timeline")).to_contain_text("bad zone")
    world.report(held, reporting.Fail(error="Gave up"))
    expect(card(page, "Timeline")).to_contain_text("Gave up")


def test_approve_a_call(browse, operator, world, worker):
    world.call(world.tool("refund", method="POST", requires_approval=True), {"amount": 40})
    page = browse(operator)
    page.goto("/admin/")
    page.get_by_role("link", name="1 call awaiting approval").click()
    expect(page.get_by_text('"amount": 40')).to_be_visible()
    assert not world.upstream.seen
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_text("Nothing waits for a decision")).to_be_visible()
    eventually(lambda: Call.objects.get().status == "ok")
    assert [seen.json for seen in world.upstream.seen] == [{"amount": 40}]


def test_forms_have_labels_and_fit_a_phone(browse, operator, world):
    tool = world.tool()
    page = browse(operator, viewport={"width": 390, "height": 800})
    unlabelled = """[...document.querySelectorAll('#content :is(input, select, textarea)')]
        .filter(field => field.checkVisibility() && !field.labels.length && !field.ariaLabel)
        .map(field => field.name)"""
    for url in ["/board/", "/admin/gateway/call/", *(admin_url(tool, name) for name in ("change", "try_it", "trim"))]:
        page.goto(url)
        assert page.evaluate(unlabelled) == [], url
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, url


def test_the_api_reference_works_under_the_policy(browse):
    page = browse()
    page.goto("/api/docs")
    expect(page.get_by_text("/api/v1/tasks/batch").first).to_be_visible()


def test_the_imports_progress_moves_while_the_server_works(browse, operator, upstream, monkeypatch):
    paths = {f"/{name}": {"get": {"operationId": name}} for name in "abc"}
    url = upstream.on("/api.json", {"openapi": "3.1.0", "servers": [{"url": "/"}], "paths": paths})
    page, shown, reporter = browse(operator), [], importing._reporter

    def in_step_with_the_page(request):
        def report(stage, done, total):
            if stage == "Reading" and done < 3:
                eventually(lambda: reporter(request)(stage, done, total) or f"Reading: {done} of 3 {done}" in shown)

        return report

    monkeypatch.setattr(importing, "_reporter", in_step_with_the_page)
    page.goto("/admin/registry/tool/import/openapi/")
    page.on("console", lambda line: shown.append(line.text))  # A page that is navigating cannot be inspected.
    page.locator("#progress").evaluate("""box => new MutationObserver(
        () => console.log(box.innerText.trim(), box.querySelector("progress").value)
    ).observe(box, {subtree: true, childList: true})""")
    page.get_by_label("URL", exact=True).fill(url)
    page.get_by_label("Prefix").fill("desk")
    page.get_by_role("button", name="Preview").click()
    expect(page.get_by_role("heading", name="3 tools")).to_be_visible()
    assert {"Reading: 1 of 3 1", "Reading: 2 of 3 2"} <= set(shown)
