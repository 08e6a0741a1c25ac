"""OpenTelemetry spans, built from the rows of tasks, calls and deliveries as those end.

A span's id is the one that `reach_core.tracing` puts in outgoing headers, so agents' and tools' own spans attach to it.
"""

import os
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db import transaction
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from dispatch.models import Event, Task
from dispatch.signals import events_recorded
from gateway.models import Call
from gateway.stats import calls_counted
from notify.models import Delivery
from notify.signals import deliveries_ended
from reach_core import tracing

_SCOPE = InstrumentationScope("agent-reach")


def _context(trace_id: str, row_id: UUID) -> SpanContext:
    span_id = tracing.traceparent(trace_id, row_id).split("-")[2]
    return SpanContext(int(trace_id, 16), int(span_id, 16), False, TraceFlags(TraceFlags.SAMPLED))


class Export:
    """Spans carry names, ids and counts. They carry no input, arguments, result or URL."""

    def __init__(self, endpoint: str) -> None:
        self._resource = Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME", "agent-reach")})
        self._processor = BatchSpanProcessor(OTLPSpanExporter(endpoint, timeout=5), max_queue_size=20_000)
        self.provider = TracerProvider()  # It flushes when the process exits.
        self.provider.add_span_processor(self._processor)

    def connect(self) -> None:
        events_recorded.connect(self._tasks, weak=False)
        calls_counted.connect(self._calls, weak=False)
        deliveries_ended.connect(self._deliveries, weak=False)

    def _tasks(self, events: list[Event], **unused: Any) -> None:
        for task in (event.task for event in events if event.type in Event.FINAL):
            attributes = {
                "reach.state": task.state,
                "reach.attempts": task.attempt,
                "gen_ai.agent.name": task.agent_name,
            }
            error = task.error and task.error["code"]
            self._add("task", task, task.trace_id, task.parent_id, task.finished_at, error, attributes)

    def _calls(self, calls: list[Call], **unused: Any) -> None:
        for call in calls:
            name = f"execute_tool {call.tool_name}" if call.tool_id else "execute_tool"
            attributes = {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": call.tool_name,
                "gen_ai.agent.name": call.agent_name,
                "reach.tokens": call.tokens,
                "reach.tries": call.tries,
            }
            end = (call.decided_at or call.created_at) + timedelta(milliseconds=call.duration_ms)
            error = None if call.status == Call.Status.OK else str(call.status)
            self._add(name, call, call.trace_id, call.task_id, end, error, attributes)

    def _deliveries(self, deliveries: list[Delivery], **unused: Any) -> None:
        traces = dict(
            Task.objects.filter(pk__in={row.task_id for row in deliveries if row.task_id}).values_list("pk", "trace_id")
        )
        for row in deliveries:
            if row.task_id in traces:
                attributes = {"reach.event": row.type, "reach.attempts": row.attempt_count}
                error = "failed" if row.last_error else None
                self._add(
                    f"deliver {row.channel}", row, traces[row.task_id], row.task_id, row.finished_at, error, attributes
                )

    def _add(
        self,
        name: str,
        row: Task | Call | Delivery,
        trace_id: str,
        parent: UUID | None,
        end: datetime | None,
        error: str | None,
        attributes: dict[str, Any],
    ) -> None:
        attributes |= {"reach.id": str(row.pk), "reach.tenant_id": row.tenant_id}
        span = ReadableSpan(
            name,
            _context(trace_id, row.pk),
            _context(trace_id, parent) if parent else None,
            self._resource,
            attributes | ({"error.type": error} if error else {}),
            kind=SpanKind.CONSUMER if isinstance(row, Task) else SpanKind.CLIENT,
            status=Status(StatusCode.ERROR if error else StatusCode.UNSET),
            start_time=round(row.created_at.timestamp() * 1e6) * 1000,
            end_time=round((end or row.created_at).timestamp() * 1e6) * 1000,
            instrumentation_scope=_SCOPE,
        )
        transaction.on_commit(lambda: self._processor.on_end(span), robust=True)
