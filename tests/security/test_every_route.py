"""Walks every route as no one, with each wrong kind of token, and as another tenant. A new route joins unasked."""

import re
from datetime import timedelta

import pytest
from django.utils import timezone
from mcp_types.methods import CLIENT_REQUESTS
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from reach_site.a2a.methods import METHODS
from registry import keys
from registry.models import Key
from tests.security.routes import PRIVATE, api_routes, sockets

PUBLIC = {
    "GET /healthz",
    "GET /readyz",
    "GET /api/schema",
    "GET /api/docs",
    "GET /.well-known/agent-card.json",
    "GET /a2a/.well-known/agent-card.json",
    "GET /a2a/{skill}/.well-known/agent-card.json",
}
# Their parameter is a name among the caller's own things, so another tenant's use of it may succeed.
OWN_NAMES = {"PUT /api/v1/credentials/{name}", "POST /a2a/{skill}"}
# By a path's last word, for routes that would refuse an empty body before they look at whose the id is.
BODIES = {
    "progress": {"message": "a"},
    "output": {"text": "a"},
    "checkpoint": {"checkpoint": "a"},
    "replay": {"since": "2000-01-01T00:00:00Z"},
    "claim": {"instance": "one"},
    "heartbeat": {"instance": "one", "leave": True},
}


def send(client, route, path):
    return client.request(route.method, path, json=BODIES.get(path.rpartition("/")[2], {}))


def protected():
    routes = api_routes()
    assert set(map(str, routes)) >= PUBLIC and len(routes) > 45
    return [route for route in routes if str(route) not in PUBLIC]


def test_public_routes_show_nothing_of_a_tenant(api, victim):
    for route in api_routes():
        if str(route) in PUBLIC:
            reply = send(api(), route, next(route.paths(["work"])))
            assert reply.status_code == 200 and PRIVATE not in reply.text, route


def test_no_one_and_wrong_tokens_are_refused_everywhere(api, victim, intruder, outsider, settings):
    settings.REACH_METRICS_TOKEN = "scraper"
    lease = victim.tokens["lease"]
    tokens = {
        **victim.tokens,
        "no one": None,
        "unknown": "rt_" + "a" * 43,
        "forged lease": lease[:10] + ("B" if lease[10] == "A" else "A") + lease[11:],
        "revoked": keys.issue(Key(tenant=outsider, revoked_at=timezone.now())),
        "expired": keys.issue(Key(tenant=outsider, expires_at=timezone.now() - timedelta(seconds=1))),
        "metrics": "scraper",
    }
    for kind, token in tokens.items():
        client = api(token)
        for route in protected():
            if kind not in route.tokens and (kind, route.template) != ("metrics", "/metrics"):
                path = next(route.paths([str(victim.bot.public_id), *victim.ids]))
                known = route.tokens and kind in ("tenant", "agent", "lease")
                assert send(client, route, path).status_code == (403 if known else 401), (kind, str(route))


@pytest.mark.parametrize("kind", ["tenant", "agent", "lease"])
def test_another_tenant_reads_and_changes_nothing(api, victim, intruder, kind):
    client = api(intruder.tokens[kind])
    for route in protected():
        if kind not in route.tokens:
            continue
        # An id that no call has is waited for, since another process may be writing its row.
        ids = [str(victim.call.pk)] if "/calls/" in route.template else victim.ids
        for path in route.paths(ids):
            reply = send(client, route, path)
            assert PRIVATE not in reply.text and reply.status_code < 500, path
            if "{" in route.template and str(route) not in OWN_NAMES:
                assert reply.status_code in (403, 404), (route.method, path, reply.text)
        if route.method == "PUT":
            client.delete(path)


def test_the_owner_finds_something_behind_each_of_those_ids(api, victim):
    """Otherwise the walk's 404s would prove nothing."""
    for route in protected():
        if route.method == "GET" and "{" in route.template:
            client = api(victim.tokens[route.tokens[0]])
            ids = [str(victim.call.pk), *victim.ids]
            assert any(client.get(path).status_code != 404 for path in route.paths(ids)), route


def test_ids_in_bodies_and_queries_are_looked_up_through_their_owner(api, victim, intruder):
    tenant, agent = api(intruder.tokens["tenant"]), api(intruder.tokens["agent"])
    task = str(victim.held.id)
    assert tenant.post("/api/v1/socket-tokens", json={"task_id": task}).status_code == 404
    for query in (f"calls?task={task}", f"deliveries?task={victim.failed.id}", f"tasks?session_id={PRIVATE}"):
        assert api(victim.tokens["tenant"]).get(f"/api/v1/{query}").json()["results"]
        assert tenant.get(f"/api/v1/{query}").json()["results"] == []
    report = {"type": "complete", "lease": victim.held.lease}
    assert "error" in agent.post("/api/v1/agent/reports", json={"reports": [report]}).json()["results"][0]
    agent.post("/api/v1/agent/heartbeat", json={"instance": "one", "running": [{"id": task, "attempt": 1}]})
    assert tenant.post("/api/v1/tasks", json={"skills": [PRIVATE]}).status_code == 422


def test_every_a2a_method_keeps_tenants_apart(api, victim, intruder, upstream):
    task = str(victim.held.id)
    message = {"messageId": "m", "parts": [{"text": "a"}], "taskId": task}

    def ask(who, method):
        params = {"id": "push" if "Push" in method else task, "taskId": task, "message": message, "url": upstream.url}
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return api(who.tokens["tenant"]).post("/a2a", json=body, headers={"A2A-Version": "1.0"})

    assert all(PRIVATE in ask(victim, method).text for method in ("GetExtendedAgentCard", "GetTask", "ListTasks"))
    for method in METHODS:
        reply = ask(intruder, method)
        assert PRIVATE not in reply.text, method
        if method not in ("ListTasks", "GetExtendedAgentCard"):
            assert reply.json()["error"]["code"] == -32001, method


@pytest.mark.parametrize("kind", ["agent", "lease"])
def test_every_mcp_method_keeps_tenants_apart(api, victim, intruder, kind):
    def ask(who, method, **params):
        token = who.tokens[kind if who is intruder else "agent"]  # The first use of a lease changes its task.
        return api(token).post("/mcp", json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params})

    methods = {method for method, _ in CLIENT_REQUESTS}
    assert PRIVATE in ask(victim, "tools/list").text and "tools/list" in methods
    for method in methods:
        assert PRIVATE not in ask(intruder, method, name="own").text, method
    for name, arguments in {
        "reach_more": {"call_id": str(victim.call.pk)},
        "reach_search": {"query": "own"},
        "reach_call": {"name": "own", "arguments": {}},
    }.items():
        reply = ask(intruder, "tools/call", name=name, arguments=arguments)
        assert PRIVATE not in reply.text and "result" in reply.json(), name
    assert len(victim.world.upstream.seen) == 1


def test_every_socket_refuses_or_shows_nothing(server, victim, intruder):
    def heard(path, token, most=1):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        origin = server if path == "/ws/board" else None
        try:
            with connect(re.sub("^http", "ws", server) + path, additional_headers=headers, origin=origin) as socket:
                return [socket.recv(20) for _ in range(most)]
        except (InvalidStatus, ConnectionClosed):
            return None

    for route in sockets():
        for path in route.paths([str(victim.held.id), str(victim.failed.id)]):
            for token in (None, "rs_forged.token", victim.tokens["agent"], victim.tokens["lease"]):
                assert heard(path, token) is None, path
            assert heard(path, intruder.tokens["tenant"]) is None, path
            # Both tenants have a user `u1`, and each has an inbox of its own.
            frames = heard(path, intruder.tokens["socket"])
            assert '"last_seq":0' in frames[0] if path == "/ws/inbox" else frames is None, path
    assert PRIVATE in heard("/ws/inbox", victim.tokens["socket"], 2)[1]
    assert heard(f"/ws/tasks/{victim.held.id}", victim.tokens["tenant"])
