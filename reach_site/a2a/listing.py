"""A tenant's A2A tasks, the one whose status changed last first."""

from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import Q
from django.db.models.functions import Coalesce

from dispatch.models import Task
from reach_core.errors import InvalidRequest
from reach_site.a2a import rendering, wire

_NEVER_OURS = ("TASK_STATE_INPUT_REQUIRED", "TASK_STATE_AUTH_REQUIRED", "TASK_STATE_REJECTED")


def page(tenant_id: int, asked: wire.ListParams) -> dict[str, Any]:
    tasks: Any = Task.objects.filter(tenant=tenant_id, entry=wire.ENTRY)
    tasks = tasks.annotate(changed_at=Coalesce("finished_at", "started_at", "created_at"))
    if asked.context_id:
        tasks = tasks.filter(session_id=asked.context_id)
    if asked.status not in ("", "TASK_STATE_UNSPECIFIED"):
        if asked.status not in (*rendering.STATES.values(), *_NEVER_OURS):
            raise InvalidRequest(f"`{asked.status[:100]}` is not a task state.")
        tasks = tasks.filter(state__in=[ours for ours, theirs in rendering.STATES.items() if theirs == asked.status])
    if asked.status_timestamp_after:
        tasks = tasks.filter(changed_at__gte=asked.status_timestamp_after)
    total = tasks.count()
    if asked.page_token:
        tasks = tasks.filter(_after(asked.page_token))
    unread = ["checkpoint", *["input"] * (not asked.history_length), *["result"] * (not asked.include_artifacts)]
    found = list(tasks.defer(*unread).order_by("-changed_at", "-id")[: asked.page_size + 1])
    shown = found[: asked.page_size]
    return {
        "tasks": [rendering.task(task, asked.history_length, asked.include_artifacts) for task in shown],
        "nextPageToken": f"{shown[-1].changed_at.isoformat()}_{shown[-1].id}" if len(found) > len(shown) else "",
        "pageSize": asked.page_size,
        "totalSize": total,
    }


def _after(token: str) -> Q:
    when, _, pk = token.partition("_")
    try:
        changed_at = datetime.fromisoformat(when)
        return Q(changed_at__lt=changed_at) | Q(changed_at=changed_at, id__lt=UUID(pk))
    except ValueError:
        raise InvalidRequest("pageToken is not one that this server gave.") from None
