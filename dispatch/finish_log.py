"""The one structured log line of each finished task."""

import logging
from datetime import datetime

from dispatch.models import Task

logger = logging.getLogger("dispatch.tasks")


def write(tasks: list[Task]) -> None:
    if not logger.isEnabledFor(logging.INFO):
        return
    for task in tasks:
        fields = {
            "event": f"task.{task.state}",
            "task": task.id,
            "trace_id": task.trace_id,
            "tenant_id": task.tenant_id,
            "entry": task.entry,
            "agent": task.agent_name or None,
            "strategy": (task.routing or {}).get("strategy"),
            "attempts": task.attempt,
            "error": (task.error or {}).get("code"),
            "tools": task.tools or [],
            "tokens": task.tokens_used,
            "queued_ms": _between(task.created_at, task.dispatched_at or task.finished_at),
            "pickup_ms": _between(task.dispatched_at, task.started_at),
            "running_ms": _between(task.started_at, task.finished_at),
            "total_ms": _between(task.created_at, task.finished_at),
        }
        logger.info("Task %s.", task.state, extra={"fields": fields})


def _between(start: datetime | None, end: datetime | None) -> float | None:
    return round((end - start).total_seconds() * 1000, 1) if start and end and end >= start else None
