"""One task through two web processes and a worker, as its trace, the metrics and the logs show it."""

import json

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.operations.test_metrics import value
from tests.support.processes import free_port
from tests.support.waiting import eventually

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"


def test_one_task_is_one_trace_one_count_and_one_line(installation, upstream):
    upstream.on("*", b"")
    installation.env.update(
        REACH_METRICS_TOKEN="scraper", REACH_OTLP_ENDPOINT=upstream.url, OTEL_BSP_SCHEDULE_DELAY="100"
    )
    installation.redis()
    webs = [installation.web(), installation.web(free_port())]
    worker = installation.worker()
    installation.apply(
        {
            "tenants": [{"name": "acme"}],
            "agents": [{"name": "a", "tenant": "acme", "skills": ["s"], "tools": ["*"]}],
            "tools": [{"name": "t", "endpoint": upstream.on("/tool", {"ok": True}), "method": "GET"}],
            "endpoints": [{"name": "hook", "tenant": "acme", "url": f"{upstream.url}/hook"}],
        }
    )
    tenant, agent = installation.api(installation.key(tenant="acme")), installation.api(installation.key(agent="a"))
    tenant.headers["traceparent"] = f"00-{TRACE}-00f067aa0ba902b7-01"
    task = tenant.post("/api/v1/tasks", json={"skills": ["s"], "input": "confidential"}).json()["id"]
    (held,) = agent.post("/api/v1/agent/claim", json={"instance": "one", "wait": 20}).json()["tasks"]
    for web in webs:
        lease = installation.api(held["lease"], web.url)
        lease.post("/api/v1/tools/t/call", json={"arguments": {"q": "confidential"}}).raise_for_status()
    lease.post(f"/api/v1/tasks/{task}/complete", json={}).raise_for_status()

    def spans():
        exports = [
            ExportTraceServiceRequest.FromString(seen.body) for seen in upstream.seen if seen.path == "/v1/traces"
        ]
        return [span for export in exports for span in export.resource_spans[0].scope_spans[0].spans]

    eventually(lambda: len(spans()) == 4, 60)
    sent = [held["traceparent"], *(seen.headers["traceparent"] for seen in upstream.seen if seen.path != "/v1/traces")]
    by_header = {f"00-{span.trace_id.hex()}-{span.span_id.hex()}-01": span for span in spans()}
    root, *children = [by_header[header] for header in sent]
    assert all(header.startswith(f"00-{TRACE}-") for header in sent)
    assert [span.name for span in (root, *children)] == ["task", "execute_tool t", "execute_tool t", "deliver webhook"]
    assert {span.parent_span_id for span in children} == {root.span_id}
    assert root.start_time_unix_nano < children[0].start_time_unix_nano < root.end_time_unix_nano

    for web in webs:
        text = installation.api("scraper", web.url).get("/metrics").text
        counted = [value(f"{name}_total", text) for name in ("tool_calls", "tasks_ended", "delivery_attempts")]
        assert counted == [2, 1, 1]

    lines = [json.loads(line) for process in (*webs, worker) for line in process.output.splitlines()]
    (line,) = [line for line in lines if line["logger"] == "dispatch.tasks"]
    assert line.items() >= {"event": "task.succeeded", "task": task, "trace_id": TRACE, "tools": ["t"]}.items()
    assert "confidential" not in f"{lines}{spans()}"
