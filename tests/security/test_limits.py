"""Input past each stated limit, sent to real processes whose memory is capped."""

import contextlib
import json

import pytest
import time_machine

from registry.models import Agent
from tests.site.test_documents import doubling
from tests.support import processes

CAP_KB = 750_000
DEEP = b"[" * 200 + b"]" * 200


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    command = ["sh", "-c", f'ulimit -d {CAP_KB} && exec "$@"', "sh", *processes.REACH]
    installation = processes.Installation(tmp_path_factory.mktemp("capped"))
    with pytest.MonkeyPatch.context() as patch, contextlib.closing(installation):
        patch.setattr(processes, "REACH", command)
        installation.env.update(REACH_MAX_TASK_EVENTS="10", REACH_MAX_PENDING_TASKS="100")
        installation.redis()
        installation.web()
        tool = {"name": "t", "endpoint": f"{installation.url}/healthz", "method": "GET"}
        agent = {"name": "a", "tenant": "acme", "skills": ["s"], "tools": ["*"]}
        installation.apply({"tenants": [{"name": "acme"}], "agents": [agent], "tools": [tool]})
        installation.tenant = installation.api(installation.key(tenant="acme"))
        installation.agent = installation.api(installation.key(agent="a"))
        yield installation
        assert "MemoryError" not in installation.processes[1].output


def many(name, item, count):
    return json.dumps({name: [item] * count}).encode()


@pytest.mark.parametrize(
    ("who", "path", "body", "status", "named"),
    [
        pytest.param(*row, id=f"{row[1]} {row[4]}")
        for row in [
            ("tenant", "/api/v1/tasks", lambda: b" " * 16_000_001, 413, "16,000,000 bytes"),
            ("tenant", "/api/v1/endpoints", lambda: iter([b" " * 1_000_000] * 17), 413, "16,000,000 bytes"),
            ("tenant", "/login/", lambda: iter([b"a" * 1_000_000] * 17), 413, "16,000,000 bytes"),
            ("tenant", "/api/v1/tasks", lambda: b'{"input":%s}' % DEEP, 400, "128 levels"),
            ("tenant", "/api/v1/tasks", lambda: b"[" * 15_000_000, 413, "250,000 objects and lists"),
            ("tenant", "/api/v1/endpoints", lambda: DEEP, 400, "128 levels"),
            ("agent", "/mcp", lambda: DEEP, 400, "128 levels"),
            ("tenant", "/a2a", lambda: DEEP, 200, "128 levels"),
            ("tenant", "/api/v1/tasks/batch", lambda: many("tasks", {}, 1001), 400, "1000"),
            ("tenant", "/api/v1/tasks/batch", lambda: many("tasks", {}, 3_900_000), 413, "250,000 objects"),
            ("tenant", "/api/v1/tasks/batch", lambda: many("tasks", {"skills": ["s"]}, 1000), 429, "100"),
            ("agent", "/api/v1/agent/reports", lambda: many("reports", {"type": "fail"}, 1001), 400, "1000"),
            ("agent", "/mcp", lambda: json.dumps([{"jsonrpc": "2.0", "method": "ping"}] * 101), 400, "100 messages"),
            ("agent", "/api/v1/tools/t/call", lambda: json.dumps({"select": "a" * 2001}), 400, "2,000 characters"),
        ]
    ],
)
def test_a_request_past_a_limit_is_refused_by_name(capped, who, path, body, status, named):
    reply = getattr(capped, who).post(path, content=body())
    assert (reply.status_code, named in reply.text) == (status, True), reply.text[:500]


def test_a_stream_past_its_limit_is_refused_and_the_task_can_still_end(capped):
    task = capped.tenant.post("/api/v1/tasks", json={"skills": ["s"]}).json()["id"]
    (held,) = capped.agent.post("/api/v1/agent/claim", json={"instance": "one", "wait": 20}).json()["tasks"]
    lease = capped.api(held["lease"])
    replies = [lease.post(f"/api/v1/tasks/{task}/output", json={"text": "a"}) for _ in range(8)]
    assert [reply.status_code for reply in replies] == [200] * 7 + [413] and "10 events" in replies[-1].text
    assert lease.post(f"/api/v1/tasks/{task}/complete", json={}).json()["state"] == "succeeded"


def test_a_manifest_past_a_limit_is_refused_by_name(capped):
    assert "2,000,000 values" in capped.run("apply", "-", input=doubling("x", 40), check=False).stderr
    deep = {}
    for _ in range(101):
        deep = {"not": deep}
    schemas = [{"type": "object", "description": "a" * 2_000_000}, deep]
    tools = [{"name": f"t{n}", "endpoint": capped.url, "request_schema": schema} for n, schema in enumerate(schemas)]
    refusal = capped.run("apply", "-", input=json.dumps({"tools": tools}), check=False).stderr
    assert "2,000,000 bytes" in refusal and "100 levels" in refusal


def test_the_request_rate_is_limited_for_each_caller(api, tenant, outsider, settings):
    settings.REACH_MAX_REQUESTS_PER_S = 3
    first, second = api(tenant), api(tenant)
    others = [api(outsider), api(Agent.objects.create(name="a", tenant=tenant))]
    with time_machine.travel(0, tick=False) as clock:
        assert [first.get("/api/v1/tools").status_code for _ in range(4)] == [200, 200, 200, 429]
        refused = second.get("/api/v1/endpoints")
        assert "3 requests a second" in refused.text and refused.headers["Retry-After"] == "1"
        assert all(other.get("/api/v1/tools").is_success for other in others)
        clock.shift(1)
        assert first.get("/api/v1/tools").is_success
