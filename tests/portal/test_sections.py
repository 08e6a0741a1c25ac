import re
from datetime import timedelta
from urllib.parse import parse_qsl, urlsplit
from uuid import UUID

import pytest
from django.utils import timezone

from dispatch.models import Task
from gateway.credentials import actions as credentials
from notify import actions
from notify.models import Delivery, Endpoint
from reach_site.console import paging
from reach_site.console.templatetags.console import short_id
from registry.models import Change, Credential, Grant, Key, Member
from tests.portal.filling import fill

ENDPOINTS, CREDENTIALS = "/portal/acme/endpoints/", "/portal/acme/credentials/"


def secret_in(reply):
    return re.search(r'id="secret">([^<]+)', reply.text)[1]


@pytest.fixture
def hook(upstream):
    return {"name": "orders", "url": f"{upstream.url}/hook?token=in-the-url", "events": ["task.failed"]}


def test_a_signing_secret_is_shown_once_and_rotates(owner, outsider, tenant, hook):
    first = secret_in(owner.post(f"{ENDPOINTS}new/", {**hook, "tenant": outsider.pk}))
    endpoint = Endpoint.objects.get()
    assert (endpoint.tenant, endpoint.events, endpoint.full_url) == (tenant, ["task.failed"], hook["url"])
    second = secret_in(owner.post(f"{ENDPOINTS}{endpoint.pk}/rotate/"))
    assert Endpoint.objects.get().signing_secrets() == [second, first]
    for page in ("", f"{endpoint.pk}/", f"{endpoint.pk}/edit/"):
        assert not re.search("whsec_|in-the-url", owner.get(ENDPOINTS + page).text)
    assert {(change.actor, change.door) for change in Change.objects.filter(model="notify.endpoint")} == {
        ("acme-team", "portal")
    }


@pytest.mark.parametrize("kind", ["redis_stream", "slack", "feishu", "dingtalk"])
def test_queues_and_chats_are_added(owner, stranger, hook, kind):
    url = hook["url"].replace("http://", "redis://:in-the-url@").partition("/hook")[0]
    form = {**hook, "stream": "results", "language": "zh", **({"url": url} if kind == "redis_stream" else {})}
    reply = owner.post(f"{ENDPOINTS}new/?type={kind}", form, follow=True)
    endpoint = Endpoint.objects.get(type=kind)
    assert (endpoint.stream, endpoint.language) == (
        ("results", "en") if kind == "redis_stream" else ("agent-reach", "zh")
    )
    assert endpoint.full_url == form["url"] and "in-the-url" not in reply.text
    assert "orders" not in stranger.get("/portal/globex/endpoints/").text


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"name": "taken"}, "already exists"),
        ({"name": "two words"}, "Use letters"),
        ({"url": "example.com/hook"}, "Enter a full URL"),
        ({"events": []}, "at least one event"),
        ({"secret": "plain"}, "whsec_"),
    ],
)
def test_a_refused_endpoint_says_why_and_keeps_what_was_typed(owner, tenant, outsider, hook, change, reason):
    actions.create_endpoint(tenant, name="taken", url=hook["url"])
    actions.create_endpoint(outsider, name="orders", url=hook["url"])
    form = {**hook, **change}
    reply = owner.post(f"{ENDPOINTS}new/", form)
    assert reason in reply.text and f'value="{form["url"]}"' in reply.text
    assert Endpoint.objects.count() == 2
    assert secret_in(owner.post(f"{ENDPOINTS}new/", hook))


def test_editing_keeps_the_secret_the_hidden_url_and_untouched_patterns(owner, stranger, tenant, hook):
    before = actions.create_endpoint(tenant, **{**hook, "events": ["alert.*"]})
    form = {"name": "renamed", "url": before.url, "events": ["alert.fired", "alert.resolved"]}
    assert stranger.post(f"/portal/globex/endpoints/{before.pk}/edit/", form).status_code == 404
    owner.post(f"{ENDPOINTS}{before.pk}/edit/", form)
    after = Endpoint.objects.get()
    assert (after.name, after.events, after.full_url) == ("renamed", ["alert.*"], hook["url"])
    assert after.signing_secrets() == before.signing_secrets()
    owner.post(f"{ENDPOINTS}{before.pk}/edit/", {**form, "events": ["task.output"], "sub_tasks": "on"})
    assert Endpoint.objects.values_list("events", "sub_tasks").get() == (["task.output"], True)


def test_a_disabled_endpoint_says_why_and_is_enabled_again(owner, stranger, tenant, hook):
    page = f"{ENDPOINTS}{actions.create_endpoint(tenant, **hook).pk}/"
    Endpoint.objects.update(enabled=False, disabled_reason="It answered 410 Gone.")
    assert "410 Gone" in owner.get(page).text and "410 Gone" in owner.get("/portal/acme/").text
    assert "410 Gone" not in stranger.get("/portal/globex/").text
    assert "Enable it first" in owner.post(f"{page}test/", follow=True).text
    assert "410 Gone" not in owner.post(f"{page}enable/", follow=True).text
    assert "by hand" in owner.post(f"{page}disable/", follow=True).text
    assert "orders is deleted" in owner.post(f"{page}delete/", follow=True).text
    assert not Endpoint.objects.exists()


def test_failures_since_a_time_are_replayed_for_one_endpoint_or_the_tenant(owner, stranger, tenant, outsider, hook):
    owners = {"one": tenant, "two": tenant, "theirs": outsider}
    one, _, theirs = (actions.create_endpoint(whose, name=name, url=hook["url"]) for name, whose in owners.items())
    for endpoint in Endpoint.objects.all():
        actions.send_test(endpoint)
    Delivery.objects.update(state="failed", due_at=None, finished_at=timezone.now())

    def replay(url, since):
        text = owner.post(url, {"since": since}, follow=True).text
        return text, sorted(Delivery.objects.filter(state="pending").values_list("endpoint__name", flat=True))

    assert "Give the date" in replay("/portal/acme/deliveries/replay/", "soon")[0]
    assert replay("/portal/acme/deliveries/replay/", "9999-01-01T00:00")[1] == []
    assert replay(f"{ENDPOINTS}{one.pk}/replay/", "0001-01-01T00:00")[1] == ["one"]
    assert owner.get("/portal/acme/deliveries/?state=failed").text.count("endpoint.test") == 1
    assert replay("/portal/acme/deliveries/replay/", "2020-01-01T00:00")[1] == ["one", "two"]
    assert not re.search("theirs|endpoint.test", owner.get(f"/portal/acme/deliveries/?endpoint={theirs.pk}").text)
    assert "endpoint.test" in stranger.get(f"/portal/globex/deliveries/?endpoint={theirs.pk}").text


def test_the_callback_secret_is_the_tenants_own(owner, stranger, tenant):
    theirs = secret_in(stranger.post("/portal/globex/endpoints/callback-secret/"))
    old, new = (secret_in(owner.post(f"{ENDPOINTS}callback-secret/{deed}")) for deed in ("", "rotate/"))
    assert actions.callback_secret(tenant).signing_secrets() == [new, old]
    assert secret_in(stranger.post("/portal/globex/endpoints/callback-secret/")) == theirs != old


def test_a_key_is_shown_once_and_works_until_revoked(owner, tenant, outsider, api):
    token = secret_in(owner.post("/portal/acme/keys/new/", {"name": "shop", "expires_at": 30, "tenant": outsider.pk}))
    key = Key.objects.get(tenant=tenant)
    assert timedelta(days=29) < key.expires_at - timezone.now() <= timedelta(days=30)
    assert token not in owner.get("/portal/acme/keys/").text
    assert api(token).get("/api/v1/endpoints").status_code == 200
    owner.post(f"/portal/acme/keys/{key.pk}/revoke/")
    assert api(token).get("/api/v1/endpoints").status_code == 401


def test_a_credential_is_written_whole_and_never_read(owner, tenant, outsider, world):
    Credential.objects.create(name="desk", tenant=outsider, secret="their-token")
    world.tool(credential="desk")
    world.tool("private", credential="globex-only", tenant=outsider)
    assert re.findall(r"\?name=([\w-]+)", owner.get(CREDENTIALS).text) == ["desk"]
    form = {"name": "desk", "parameter": "X-Key", "secret": "first-secret"}
    assert "controls the request" in owner.post(f"{CREDENTIALS}new/?type=header", {**form, "parameter": "Host"}).text
    assert "?name=" not in owner.post(f"{CREDENTIALS}new/?type=header", form, follow=True).text
    assert "Replace that one" in owner.post(f"{CREDENTIALS}new/", form).text
    own = Credential.objects.get(tenant=tenant, set_by_tenant=True)
    replace = f"{CREDENTIALS}{own.pk}/replace/"
    assert "X-Key" in owner.get(replace).text and "first-secret" not in owner.get(replace).text
    assert "required" in owner.post(replace, {"parameter": "X-Other"}).context["form"].errors["secret"][0]
    owner.post(f"{replace}?type=bearer", {"name": "ignored", "secret": "second-secret"})
    own.refresh_from_db()
    assert (own.name, own.type, own.parameter, own.secret.reveal()) == ("desk", "bearer", "", "second-secret")
    owner.post(f"{CREDENTIALS}{own.pk}/delete/")
    assert Credential.objects.get().secret.reveal() == "their-token"


@pytest.fixture
def application(db, upstream):
    token_url = upstream.on("/token", {"access_token": "a", "refresh_token": "r"})
    fields = {"token_url": token_url, "authorize_url": upstream.url, "client_id": "operators-client"}
    return Credential.objects.create(name="crm", type="oauth2_refresh_token", **fields)


def begin(client, credential):
    asked = dict(parse_qsl(urlsplit(client.post(f"{CREDENTIALS}{credential.pk}/connect/")["Refresh"][7:]).query))
    return f"{urlsplit(asked['redirect_uri']).path}?code=x&state={asked['state']}"


def test_an_account_is_connected_to_the_operators_application_for_one_tenant(
    owner, stranger, tenant, outsider, application
):
    back = begin(owner, application)
    assert stranger.get(back).status_code == 400
    assert "crm is connected" in owner.get(back, follow=True).text
    assert [credentials.status(application, who.pk).state for who in (tenant, outsider)] == ["ready", "not_connected"]
    Grant.objects.update(problem="The provider said invalid_grant.")
    assert "Reconnect crm" in owner.get(CREDENTIALS).text and "needs reconnecting" in owner.get("/portal/acme/").text
    assert "invalid_grant" not in stranger.get("/portal/globex/credentials/").text
    for page in ("replace", "delete"):
        assert owner.post(f"{CREDENTIALS}{application.pk}/{page}/").status_code == 404
    stranger.post(f"/portal/globex/credentials/{application.pk}/disconnect/")
    assert Grant.objects.exists()
    owner.post(f"{CREDENTIALS}{application.pk}/disconnect/")
    assert not Grant.objects.exists()


def test_a_wrong_answer_or_a_removed_member_connects_nothing(owner, application):
    assert "Start again" in owner.get(begin(owner, application) + "x", follow=True).text
    back = begin(owner, application)
    Member.objects.all().delete()
    assert owner.get(back).status_code == 404
    assert not Grant.objects.exists()


def test_tasks_are_filtered_paged_and_cancelled(owner, world, outsider):
    mine, theirs = (world.submit(tenant=whose, session_id="s-1") for whose in (world.tenant, outsider))
    world.submit(50)
    first = owner.get("/portal/acme/tasks/").text
    older = owner.get("/portal/acme/tasks/" + re.search(r'"(\?before=[^"]+)', first)[1]).text
    found = owner.get("/portal/acme/tasks/?session_id=+s-1+&state=pending").text
    assert [short_id(mine.pk) in text for text in (first, older, found)] == [False, True, True]
    assert short_id(theirs.pk) not in first + older + found
    owner.post(f"/portal/acme/tasks/{mine.pk}/cancel/")
    assert Task.objects.get(state="cancelled") == mine


def test_use_is_shown_against_the_quota(owner, stranger, world, tenant):
    tenant.max_running_tasks, tenant.cost_per_month = 4, 50
    tenant.save()
    fill(world, "text")
    world.start()

    def tiles(reply):
        return re.findall(r"<b>([\d.]+)</b>.*?<small>(.*?)</small>", reply.text, re.DOTALL)

    running, _, calls, spent = tiles(owner.get("/portal/acme/"))
    assert (running, calls, spent) == (("1", "of 4"), ("1", "No quota"), ("2.00", "of 50.00"))
    assert {float(used) for used, _ in tiles(stranger.get("/portal/globex/"))} == {0}


@pytest.mark.parametrize("window", [2, 1000])
def test_a_filtered_list_finds_everything_and_names_no_other_tenants_task(owner, world, outsider, monkeypatch, window):
    monkeypatch.setattr(paging, "WINDOW", window)
    for _ in range(7):
        world.submit(), world.submit(tenant=outsider)
    own = list(Task.objects.filter(tenant=world.tenant).order_by("-pk").values_list("pk", flat=True))
    Task.objects.exclude(pk__in=own[:4]).update(state="failed")
    found, query = [], "state=failed"
    while query:
        text = owner.get(f"/portal/acme/tasks/?{query}").text
        found += dict.fromkeys(re.findall(r"/tasks/([\w-]{36})/", text))
        older = re.search(r"before=([\w-]{36})", text)
        assert not older or UUID(older[1]) in own
        query = older and f"state=failed&{older[0]}"
    assert found == [str(pk) for pk in own[4:]]
