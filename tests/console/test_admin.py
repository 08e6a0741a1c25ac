"""What operators do in the admin, and what the audit log makes of it."""

import random
import re
from collections import Counter
from datetime import timedelta
from decimal import Decimal
from html import unescape
from urllib.parse import parse_qsl, urlsplit

import pytest
from django.contrib.auth.models import User
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import transaction
from django.utils import timezone

from dispatch import reporting
from dispatch.models import Task
from gateway import breaker, stats
from gateway.mcp_upstream import watching
from gateway.models import Call, McpServer
from notify.models import Delivery, Endpoint
from reach_core import jsonio
from reach_site.console import paging
from reach_site.console.figures import splits, throughput
from reach_site.console.signin.roles import Role, role_of
from reach_site.console.templatetags.console import admin_url
from registry import audit
from registry.models import Agent, Change, Credential, Key, Route, Tool
from tests.console.world import SCHEMA
from tests.support.browser import make_user, signed_in
from tests.support.waiting import eventually


def save_form(client, url, /, **changes):
    """Send a form back as the page shows it, but for `changes`."""
    form = client.get(url).context["adminform"].form
    shown = {field.name: value for field in form if (value := field.value()) not in (None, False) or value == 0}
    shown = {name: value for name, value in shown.items() if form[name].widget_type != "unfoldadminpassword"}
    return client.post(url, {**shown, **changes})


def do(client, row, deed, **data):
    return unescape(client.post(admin_url(row, deed), data, follow=True).text)


def test_a_key_is_shown_once_and_can_be_revoked(admin, tenant, api):
    token = re.search(r"rt_[\w-]{43}", admin.post("/admin/registry/key/add/", {"tenant": tenant.pk}).text)[0]
    key = Key.objects.get()
    assert api(token).get("/api/v1/tasks").status_code == 200
    assert all(token not in admin.get(admin_url(key, page)).text for page in ("show", "change", "history"))
    assert admin.get(admin_url(key, "revoke")).status_code == 405
    do(admin, key, "revoke")
    assert api(token).get("/api/v1/tasks").status_code == 401
    assert list(audit.history(key).first().fields) == ["revoked_at"]


def test_a_credential_is_written_and_never_read(admin, tenant):
    save_form(admin, "/admin/registry/credential/add/", name="crm", tenant=tenant.pk, secret="first-secret")
    credential = Credential.objects.get()
    url = admin_url(credential, "change")
    save_form(admin, url, name="crm2", username="left in a hidden box")
    assert (Credential.objects.get().name, Credential.objects.get().secret.reveal()) == ("crm2", "first-secret")
    pages = [save_form(admin, url, name="not valid", secret="second-secret").text]
    save_form(admin, url, secret="second-secret")
    stored = Credential.objects.get().secret
    pages += [admin.get(admin_url(credential, page)).text for page in ("show", "change", "history")]
    pages += [signed_in(make_user("reader", Role.READ_ONLY)).get(url).text, str(list(Change.objects.values()))]
    assert stored.reveal() == "second-secret"
    assert not [page for page in pages if "first-secret" in page or "second-secret" in page or stored.stored in page]
    assert audit.history(credential).first().fields == {"secret": [audit.MASK, audit.MASK]}


def test_an_operator_connects_an_oauth_account(admin, tenant, upstream):
    urls = {
        "token_url": upstream.on("/token", {"access_token": "a", "refresh_token": "r"}),
        "authorize_url": upstream.url,
    }
    credential = Credential.objects.create(
        name="crm", tenant=tenant, type="oauth2_refresh_token", client_id="c", **urls
    )
    asked = dict(parse_qsl(urlsplit(admin.post(admin_url(credential, "connect"))["Refresh"][7:]).query))
    admin.get(urlsplit(asked["redirect_uri"]).path, {"state": asked["state"], "code": "x"})
    assert credential.grants.get().refresh_token.reveal() == "r"


def test_saving_an_untouched_form_changes_nothing(admin, world):
    tool = world.tool(request_schema=SCHEMA, trim={"keep": ["a"]}, cost=Decimal("0.25"), description="one\ntwo")
    Tool.objects.update(fixed={"rate": Decimal("0.12345678901234567890123"), "none": None})
    Agent.objects.update(skills=["a, b", "查订单"])
    for row in (tool, world.agent):
        assert save_form(admin, admin_url(row, "change")).status_code == 302
    assert not Change.objects.filter(action="changed").exclude(model="auth.user")


def test_a_form_names_what_is_wrong(admin, world):
    url = admin_url(world.tool(), "change")
    assert "line 2, column 1" in save_form(admin, url, request_schema='{"type":\n}').text
    assert "strnig" in str(save_form(admin, url, request_schema='{"type": "strnig"}').context["errors"])
    assert "max_itmes" in str(save_form(admin, url, trim='{"max_itmes": 3}').context["errors"])
    save_form(admin, admin_url(world.agent, "change"), skills=" a, b\r\n\r\n查订单，c ")
    assert Agent.objects.get().skills == ["a", "b", "查订单", "c"]


def test_a_tool_rolls_back_through_several_changes(admin, world):
    tool = world.tool(headers={"X-Api-Key": "pasted-secret"}, cost=Decimal("0.000001"), request_schema=SCHEMA)
    before = Tool.objects.values().get()
    save_form(admin, admin_url(tool, "change"), timeout_ms=500, headers="", cost="3")
    first = audit.history(tool).first()
    save_form(admin, admin_url(tool, "change"), timeout_ms=900, request_schema="", endpoint="http://h/?key=in-url")
    assert (first.actor, first.door, first.fields["timeout_ms"]) == ("operator", "admin", [10_000, 500])
    assert not re.search("pasted-secret|in-url", str(list(Change.objects.values())))
    assert "rolled back" in do(admin, tool, "roll_back", change=first.pk)
    assert Tool.objects.values().get() == before


def test_a_rollback_that_would_clash_changes_nothing(admin, world):
    tool = world.tool("first")
    save_form(admin, admin_url(tool, "change"), name="second")
    world.tool("first")
    assert "no longer valid" in do(admin, tool, "roll_back", change=audit.history(tool).first().pk)
    assert Tool.objects.get(pk=tool.pk).name == "second"


def test_the_log_names_the_key_behind_a_change_through_the_api(api, tenant, upstream):
    created = api(tenant).post("/api/v1/endpoints", json={"name": "hook", "url": upstream.url}).json()
    change = audit.history(Endpoint.objects.get()).get()
    assert (change.actor, change.door, change.tenant) == (f"key {Key.objects.get()}", "api", tenant)
    assert created["secret"] not in str(change.fields)


def test_only_administrators_manage_users_and_none_locks_itself_out(admin):
    boss = make_user("boss", Role.ADMINISTRATOR)
    client, form = signed_in(boss), {"username": "new", "role": "operator", "is_active": "on"}
    assert admin.post("/admin/auth/user/add/", form).status_code == 403
    assert "too short" in client.post("/admin/auth/user/add/", {**form, "new_password": "short"}).text
    client.post("/admin/auth/user/add/", {**form, "new_password": "a long enough one"})
    user = User.objects.get(username="new")
    assert role_of(user) == Role.OPERATOR and user.check_password("a long enough one")
    assert user.password not in str(list(Change.objects.values()))
    assert "your own access" in save_form(client, admin_url(boss, "change"), role="read_only").text


@pytest.mark.parametrize("kind", [{"type": "bearer"}, {"type": "basic"}, {"type": "query", "parameter": "key"}])
def test_trying_a_tool_masks_its_credential(admin, world, tenant, kind):
    Credential.objects.create(name="crm", tenant=tenant, secret="s3cret/value+1", **kind)
    tool = world.tool(reply=lambda request: [str(request.url), dict(request.headers)], credential="crm")
    page = admin.post(admin_url(tool, "try_it"), {"tenant": tenant.pk, "arguments": '{"q": "x"}'}).text
    assert audit.MASK in page and "q=x" in page and "Raw reply" in page
    assert "s3cret" not in page and "czNjcmV0" not in page


def test_trim_rules_are_previewed_on_an_agents_last_reply(admin, world):
    tool = world.tool(reply=[{"id": n, "body": "word " * 200} for n in range(50)])
    world.call(tool)
    shown = admin.post(admin_url(tool, "trim"), {"keep": "id"}).context["shown"]
    assert shown.data == [{"id": n} for n in range(50)] and Tool.objects.get().trim == {}


def test_a_refused_value_is_adopted_as_a_synonym(admin, world):
    tool = world.tool(request_schema=SCHEMA)
    assert world.call(tool, {"state": "unresolved"}).status == "invalid_arguments"
    [(row, options)] = eventually(lambda: admin.get(admin_url(tool)).context["refused"])
    assert "is not a value" in do(admin, tool, "adopt_synonym", refused=row.pk, meaning="other")
    do(admin, tool, "adopt_synonym", refused=row.pk, meaning=options[options.index("open")])
    assert world.call(tool, {"state": "unresolved"}).final_arguments == {"state": "open"}


def test_an_open_breaker_is_on_the_home_page_until_it_is_reset(admin, world):
    tool = world.tool(status=500, method="POST", breaker_failures=1)
    world.call(tool)
    assert "The breaker of tickets.search is open" in admin.get("/admin/").text
    do(admin, tool, "reset_breaker")
    assert not breaker.open_breakers() and "Nothing needs attention" in admin.get("/admin/").text


def test_a_timeout_is_suggested_from_the_latencies(admin, world):
    tool = world.tool()
    assert "too few calls" in do(admin, tool, "use_suggested_timeout")
    with transaction.atomic():
        stats.add([Call(tool=tool, tries=1, duration_ms=ms) for ms in [100] * 90 + [1024] * 10])
    do(admin, tool, "use_suggested_timeout")
    assert Tool.objects.get().timeout_ms == 2500


def test_a_task_is_cancelled_and_retried(admin, world):
    task = world.submit(input="hello")
    assert "Only a failed or cancelled" in do(admin, task, "retry")
    do(admin, task, "cancel")
    do(admin, task, "retry")
    assert list(Task.objects.order_by("pk").values_list("state", "input")) == [
        ("cancelled", "hello"),
        ("pending", "hello"),
    ]
    assert [change.action for change in audit.history(task)] == ["retried", "cancelled"]


def test_the_timeline_tells_a_task_in_order(admin, world, upstream, tenant):
    Endpoint.objects.create(name="hook", tenant=tenant, url=upstream.url)
    held = world.start(input="hello")
    world.report(held, reporting.Progress(message="Reading"), reporting.Output(text="streamed"))
    world.call(world.tool(), held=held)
    child = world.submit(under=held)
    world.report(held, reporting.Fail(error="No owner"))
    context = admin.get(admin_url(Task(pk=held.id))).context
    assert [step.title or step.detail for step in context["timeline"].steps] == [
        *("Submitted", "Routed to triage", "Attempt 1", "Reading", "tickets.search"),
        *(f"Sub-task {str(child.pk)[-8:]}", "Failed", "task.failed to hook"),
    ]
    assert all(step.left >= 0 and step.left + step.width <= 100 for step in context["timeline"].steps)
    assert (context["output"], context["failure"]) == ("streamed", "No owner")


def test_one_box_finds_a_task(admin, world):
    task, _ = world.submit(session_id="s-1", user_id="u-1"), world.submit(session_id="s-2")
    for sought in ("s-1", " u-1 ", task.trace_id, f"00-{task.trace_id}-{'1' * 16}-01", str(task.pk)[-8:]):
        assert admin.get("/admin/find/", {"q": sought}).context["tasks"] == [task]
    assert admin.get("/admin/find/", {"q": task.pk}).url == admin_url(task)


def test_paging_shows_every_task_once(admin, world):
    world.submit(120)
    seen, query = [], {}
    while query is not None:
        page = admin.get("/admin/dispatch/task/", query).context["page"]
        seen, query = seen + page.rows, page.older and {"before": page.older}
    assert seen == list(Task.objects.order_by("-pk"))


def test_paging_through_combined_filters_misses_nothing(admin, tenant, outsider, monkeypatch):
    monkeypatch.setattr(paging, "WINDOW", 70)
    chance = random.Random(1)
    Call.objects.bulk_create(
        Call(tenant=chance.choice([tenant, outsider]), status=chance.choices(["ok", "timeout", "denied"], [1, 6, 1])[0])
        for _ in range(400)
    )
    seen, query = [], {}
    while query is not None:
        page = admin.get("/admin/gateway/call/", {"tenant": tenant.pk, "status": "failed", **query}).context["page"]
        seen, query = seen + page.rows, page.older and {"before": page.older}
    assert seen == list(Call.objects.filter(tenant=tenant).exclude(status="ok").order_by("-pk"))


def test_a_call_is_rejected_and_an_unknown_outcome_settled(admin, world):
    call = world.call(world.tool(method="POST", requires_approval=True))
    do(admin, call, "reject", reason="Too large.")
    assert "no longer" in do(admin, call, "approve")
    assert "Too large." in Call.objects.get().error["message"] and not world.upstream.seen
    Call.objects.update(status="outcome_unknown")
    assert "1 call with an unknown outcome" in admin.get("/admin/").text
    do(admin, call, "settle", took_effect="yes")
    assert Call.objects.values_list("status", "decided_by").get() == ("ok", "operator")


def test_an_endpoint_shows_its_secret_once_and_a_delivery_is_replayed(admin, tenant, upstream):
    page = save_form(admin, "/admin/notify/endpoint/add/", name="hook", tenant=tenant.pk, url=upstream.url).text
    endpoint = Endpoint.objects.get()
    assert endpoint.secret.reveal() in page and "whsec_" not in admin.get(admin_url(endpoint)).text
    do(admin, endpoint, "send_test")
    Delivery.objects.update(state="failed", finished_at=timezone.now(), due_at=None)
    do(admin, Delivery.objects.get(), "replay")
    assert Delivery.objects.get().state == "pending"


def test_a_route_shows_its_intended_and_actual_split(world):
    route = Route.objects.create(name="canary", skill="work", strategy="weighted_round_robin")
    for agent, weight in ((world.agent, 80), (Agent.objects.create(name="v2", skills=["work"]), 20)):
        route.targets.create(agent=agent, weight=weight)
        world.claim(agent)
    world.submit(10)
    assert [(share.intended, share.actual, share.tasks) for share in splits.of_routes([route])[0]] == [
        (80, 80, 8),
        (20, 20, 2),
    ]


def test_throughput_is_the_same_counted_or_kept(world):
    for minutes, state in [(0, "succeeded"), (5, "succeeded"), (5, "failed"), (70, "failed")]:
        Task.objects.create(tenant=world.tenant, state=state, finished_at=timezone.now() - timedelta(minutes=minutes))
    for _ in range(2):
        assert sum(throughput.ended_by_minute().values(), Counter()) == {"succeeded": 2, "failed": 1}


def test_a_tenant_with_tasks_is_not_deleted(admin, world, outsider):
    world.submit()
    assert "Disable the tenant instead" in do(admin, world.tenant, "delete", post="yes")
    do(admin, outsider, "delete", post="yes")
    assert "deleted tenant" in admin.get("/admin/registry/change/").text


def test_a_reimport_shows_the_difference_and_keeps_edits(admin, tenant):
    def preview(summary):
        paths = {"/pets": {"get": {"operationId": "list", "summary": summary}}}
        document = {"openapi": "3.0.0", "servers": [{"url": "http://127.0.0.1:1"}], "paths": paths}
        form = {"name": "pets", "file": SimpleUploadedFile("api.json", jsonio.dumps(document))}
        return admin.post("/admin/registry/tool/import/openapi/", form).url

    first = preview("Old words")
    assert "at least one" in admin.post(first).text
    admin.post(first, {"chosen": "pets.list"})
    Tool.objects.update(timeout_ms=700)
    second = preview("New words")
    assert "Start again" in admin.get(first, follow=True).text
    assert "- Old words</del>" in admin.get(second).text
    admin.post(second, {"chosen": "pets.list"})
    assert Tool.objects.values_list("description", "timeout_ms").get() == ("New words", 700)
    assert audit.history(Tool.objects.get()).first().actor == "operator"


def test_an_mcp_server_is_imported_and_its_changes_accepted(admin, upstream):
    listed = {"name": "add", "description": "Old words", "inputSchema": {"type": "object"}}

    async def answer(request):
        asked = await request.json()
        result = {"tools": [listed], "protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
        return {"jsonrpc": "2.0", "id": asked.get("id"), "result": result}

    url = admin.post("/admin/registry/tool/import/mcp/", {"url": upstream.on("/mcp", answer), "name": "calc"}).url
    assert "since the preview" in admin.post(url, {"chosen": "calc.add", "fingerprint": "old"}).text
    admin.post(url, {"chosen": "calc.add", "fingerprint": admin.get(url).context["fingerprint"]})
    watching._claim_due()
    server, listed["description"] = McpServer.objects.get(), "New words"
    assert "+ New words" in do(admin, server, "check_now") and Tool.objects.get().description == "Old words"
    do(admin, server, "accept", chosen="add", fingerprint=admin.get(admin_url(server)).context["fingerprint"])
    assert (Tool.objects.get().description, McpServer.objects.get().state) == ("New words", "ok")
