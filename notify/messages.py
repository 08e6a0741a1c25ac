"""What a delivery says."""

from typing import Any

import msgspec

from dispatch.models import Task
from dispatch.rendering import render_task
from notify import event_types
from notify.adapters.base import Message
from notify.models import Delivery


def of_delivery(delivery: Delivery, task: Task | None) -> Message:
    data: dict[str, Any] = delivery.data or {}
    if task is not None and delivery.type in event_types.RESULTS:
        data = msgspec.structs.asdict(render_task(task))
    elif task is not None:
        # The task may have moved on since, so only what never changes is taken from it.
        data = {
            **data,
            "id": task.id,
            "seq": delivery.seq,
            "skills": task.skills,
            "trace_id": task.trace_id,
            "session_id": task.session_id or None,
            "user_id": task.user_id or None,
        }
    trace_id = task.trace_id if task else ""
    return Message(str(delivery.pk), delivery.type, delivery.created_at, data, delivery.tenant_id, trace_id)
