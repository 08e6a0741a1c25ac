import json
import re
import shutil
import subprocess
from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families
from redis import ConnectionError

from dispatch import reporting
from dispatch.models import Task
from gateway import breaker
from notify import actions as notify
from notify.models import DeliveryAttempt
from reach_core import documents
from reach_site.operations import metrics, tallies
from tests.support.processes import ROOT
from tests.support.waiting import eventually

RULES, DASHBOARD = ROOT / "deploy/prometheus/alerts.yaml", ROOT / "deploy/grafana/dashboard.json"


def samples(text=None):
    families = text_string_to_metric_families(text or metrics.render().decode())
    return [sample for family in families for sample in family.samples]


def value(name, text=None, **labels):
    return sum(s.value for s in samples(text) if s.name == f"reach_{name}" and s.labels.items() >= labels.items())


def expressions():
    rules = documents.load(RULES.read_bytes())["groups"][0]["rules"]
    targets = [target for panel in json.loads(DASHBOARD.read_text())["panels"] for target in panel["targets"]]
    return [item["expr"].replace("$__rate_interval", "5m") for item in rules + targets]


def test_only_the_metrics_token_reads_them(api, tenant, settings):
    assert api().get("/metrics", headers={"Authorization": "Bearer"}).status_code == 401
    settings.REACH_METRICS_TOKEN = "scraper"
    assert [api(who).get("/metrics").status_code for who in (None, tenant, "scrape", "scraper")] == [401, 401, 401, 200]


def test_calls_are_counted_by_tool_and_status(world):
    good = world.tool("good", {"text": "some words"})
    calls = [world.call(good), world.call(good), world.call(world.tool("locked", {}, 401, method="POST"))]
    good.name = "made-up"
    world.call(good)
    assert value("tool_calls_total", tool="good", status="ok") == 2
    assert value("tool_calls_total", tool="locked", status="upstream_error") == 1
    assert [value("tool_errors_total", tool=name) for name in ("good", "locked", "", "made-up")] == [0, 1, 1, 0]
    assert value("tool_tokens_total", tool="good") == calls[0].tokens * 2 > 0
    assert value("tool_call_duration_seconds_count") == 3
    assert value("tool_call_duration_seconds_sum") == pytest.approx(sum(call.duration_ms for call in calls) / 1000)


def test_an_mcp_error_result_is_an_error(world, upstream):
    async def server(request):
        asked = json.loads(await request.read() or b"{}")
        results = {
            "initialize": {
                "protocolVersion": "2025-06-18",
                "capabilities": {},
                "serverInfo": {"name": "a", "version": "1"},
            },
            "tools/call": {"content": [{"type": "text", "text": "No such order."}], "isError": True},
        }
        found = results.get(asked.get("method"))
        answer = {"result": found} if found else {"error": {"code": -32601, "message": "No such method."}}
        return {"jsonrpc": "2.0", "id": asked.get("id"), **answer}

    call = world.call(world.tool("orders", server, kind="mcp", upstream_name="find"))
    assert "No such order" in str(call.error)
    assert value("tool_errors_total", tool="orders") == 1


def test_task_totals_are_counted_once_and_outlive_the_rows(world):
    world.report(world.start(), reporting.Complete())
    slow = world.start()
    world.report(slow, reporting.Fail(error="no"))
    Task.objects.filter(pk=slow.id).update(created_at=timezone.now() - timedelta(minutes=20))
    world.start()
    world.submit(3, skills=["queued"])
    assert (value("tasks_queued", tenant="acme"), value("tasks_running"), value("agent_slots_used")) == (3, 1, 1)
    assert value("agent_instances", agent="triage", state="online") == 1
    assert value("oldest_queued_task_age_seconds") > 0

    def counted():
        ended = [value("tasks_ended_total", tenant="acme", state=state) for state in ("succeeded", "failed")]
        return ended + [value("task_duration_seconds_bucket", le=bound) for bound in ("900.0", "3600.0", "+Inf")]

    assert counted() == [1, 1, 1, 2, 2]
    for minutes in (0, 1, 2):
        with time_machine.travel(timedelta(minutes=minutes)):
            tallies.advance()
            assert counted() == [1, 1, 1, 2, 2]
    Task.objects.filter(finished_at__isnull=False).delete()
    assert counted() == [1, 1, 1, 2, 2]
    assert 1190 < value("task_duration_seconds_sum") < 1400


def test_without_redis_the_rest_is_still_given(world, monkeypatch):
    def refuse():
        raise ConnectionError

    monkeypatch.setattr(breaker, "open_breakers", refuse)
    world.submit(skills=["queued"])
    assert (value("redis_up"), value("tasks_queued")) == (0, 1)


def test_rules_dashboard_and_manual_name_only_what_is_emitted(world, worker, upstream):
    notify.create_endpoint(world.tenant, name="hook", url=upstream.on("/hook", {}))
    world.report(world.start(), reporting.Complete())
    world.call(world.tool("down", {}, 500, breaker_failures=1))
    eventually(lambda: DeliveryAttempt.objects.exists() and value("worker_up"))
    assert value("delivery_attempts_total", channel="webhook", outcome="succeeded") == 1
    assert value("breaker_open", tool="down") == 1
    emitted = samples()
    for expression in expressions():
        used = re.findall(r'(reach_\w+)(?:\{(\w+)="(\w+)"\})?', expression)
        labels = set()
        for name, label, wanted in used:
            matching = [s for s in emitted if s.name == name and s.labels.get(label, "") == wanted]
            assert matching, expression
            labels.update(matching[0].labels)
        grouped = re.findall(r"(?:by|without) \(([\w, ]+)\)", expression)
        assert used and set(re.findall(r"\w+", " ".join(grouped))) <= labels, expression
    documented = set(re.findall(r"`(reach_\w+)`", (ROOT / "docs/operations.md").read_text()))
    assert documented == {re.sub("_(bucket|count|sum)$", "", sample.name) for sample in emitted}


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool on PATH")
def test_promtool_accepts_the_metrics_the_rules_and_the_queries(world, tmp_path):
    world.call(world.tool())
    queries = [{"record": f"query{n}", "expr": expression} for n, expression in enumerate(expressions())]
    (tmp_path / "queries.yaml").write_text(json.dumps({"groups": [{"name": "all", "rules": queries}]}))
    subprocess.run(["promtool", "check", "rules", RULES, tmp_path / "queries.yaml"], check=True)
    subprocess.run(["promtool", "check", "metrics"], input=metrics.render(), check=True)
