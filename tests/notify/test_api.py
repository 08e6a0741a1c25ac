import pytest
from django.utils import timezone
from standardwebhooks import Webhook

from notify.models import Endpoint
from reach_site.manifest.applying import apply
from registry.models import Agent
from tests.notify.helpers import ended_task, endpoint, settled


def test_tenant_adds_an_endpoint_sees_it_fail_fixes_it_and_replays(api, tenant, upstream, worker):
    client, since = api(tenant), timezone.now().isoformat()
    created = client.post("/api/v1/endpoints", json={"name": "results", "url": upstream.url + "/wrong"})
    assert created.status_code == 201
    secret, path = created.json()["secret"], f"/api/v1/endpoints/{created.json()['id']}"
    task = ended_task(tenant)
    settled()
    shown = client.get(path).json()
    assert "404" in shown["last_error"] and "secret" not in shown
    [failed] = client.get("/api/v1/deliveries", params={"state": "failed", "task": str(task.pk)}).json()["results"]
    assert [a["status"] for a in client.get(f"/api/v1/deliveries/{failed['id']}").json()["attempts"]] == [404] * 3

    assert client.patch(path, json={"url": upstream.on("/right", {})}).status_code == 200
    assert client.post(f"{path}/replay", json={"since": since}).json() == {"replayed": 1}
    settled()
    assert Webhook(secret).verify(upstream.seen[-1].body, dict(upstream.seen[-1].headers))["data"]["result"] == "done"
    assert client.post("/api/v1/deliveries/replay", json={"since": "0001-01-01T00:00:00Z"}).json() == {"replayed": 0}
    assert client.post(f"/api/v1/deliveries/{failed['id']}/replay").status_code == 202
    assert settled()[0].attempt_count == 5

    rotated = client.post(f"{path}/rotate").json()["secret"]
    assert client.post(f"{path}/test").json()["type"] == "endpoint.test"
    settled(2)
    Webhook(rotated).verify(upstream.seen[-1].body, dict(upstream.seen[-1].headers))
    assert client.delete(path).status_code == 204
    assert client.get("/api/v1/endpoints").json() == {"results": [], "next": None}


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ({"url": "ftp://receiver.test"}, "url: Enter a full URL"),
        ({"url": "http://user:pass@receiver.test"}, "out of the URL"),
        ({"url": "http://[bad"}, "url: Enter a full URL"),
        ({"secret": "hunter2"}, "secret: A signing secret is"),
        ({"event": []}, "Did you mean `events`"),
        ({"events": ["tasks.failed"]}, "Did you mean `task.failed`"),
        ({"type": "pigeon"}, "type:"),
        ({"name": "taken"}, "already exists"),
        ({"name": "a\0b"}, "name:"),
        ({"type": "redis_stream", "url": "redis://receiver.test", "stream": "rq:queue:default"}, "reserved"),
    ],
)
def test_mistake_is_named_and_changes_nothing(api, tenant, body, reason):
    endpoint(tenant, "https://receiver.test", "taken")
    reply = api(tenant).post("/api/v1/endpoints", json={"name": "new", "url": "https://receiver.test", **body})
    assert reply.status_code == 400 and reason in reply.json()["error"]["message"]
    assert Endpoint.objects.count() == 1


def test_outsiders_and_agents_reach_nothing(api, tenant, outsider):
    hook = endpoint(tenant, "https://receiver.test")
    endpoint(None, "https://operator.test")
    delivery = ended_task(tenant).deliveries.get()
    other, agent = api(outsider), api(Agent.objects.create(name="a", tenant=tenant))
    routes = [(method, f"endpoints/{hook.pk}") for method in ("GET", "PATCH", "DELETE")]
    routes += [("POST", f"endpoints/{hook.pk}/{deed}") for deed in ("test", "rotate", "replay")]
    routes += [("GET", f"deliveries/{delivery.pk}"), ("POST", f"deliveries/{delivery.pk}/replay")]
    for method, path in routes:
        assert other.request(method, f"/api/v1/{path}").status_code == 404, path
        assert agent.request(method, f"/api/v1/{path}").status_code == 403, path
    for path in ("endpoints", f"deliveries?endpoint={hook.pk}"):
        assert other.get(f"/api/v1/{path}").json()["results"] == []
    assert other.get("/api/v1/callback-secret").json() != api(tenant).get("/api/v1/callback-secret").json()


def test_manifest_with_a_secret_url_applies_twice_without_a_change(tenant):
    url = "https://chat.test/services/T0/B0/planted-secret"
    manifest = {"endpoints": [{"name": "ops", "tenant": "acme", "type": "slack", "url": url}]}
    assert [outcome.verb for _ in range(2) for outcome in apply(manifest).outcomes] == ["created", "unchanged"]
    stored = Endpoint.objects.get()
    assert (stored.url, stored.full_url) == ("https://chat.test/…", url)
