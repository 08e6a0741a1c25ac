from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from dispatch import actions
from dispatch.models import Task
from reach_site.console.admin.base import deed, page
from reach_site.console.admin.listing import Filters, HistoryAdmin, any_of, exactly
from reach_site.console.figures import previews, timeline
from reach_site.console.site import site
from reach_site.console.templatetags.console import admin_url, short_id
from registry import audit


class TaskFilters(Filters):
    state = any_of("State", Task.State.choices)
    session_id = exactly("Session id")
    user_id = exactly("User id")
    trace_id = exactly("Trace id")


def _one(outcomes: Any) -> Task:
    if isinstance(outcomes[0], Exception):
        raise outcomes[0]
    return outcomes[0]


@admin.register(Task, site=site)
class TaskAdmin(HistoryAdmin):
    filters = TaskFilters
    table = "tasks"
    when_empty = "A task appears when a tenant submits one through the API, a chat bot or A2A."

    def listed(self) -> QuerySet[Any]:
        return previews.tasks().prefetch_related("tenant")

    @page()
    def show(self, request: HttpRequest, task: Task) -> HttpResponse:
        line = timeline.Timeline(task)
        return self.render(
            request,
            "task",
            task,
            short_id(task.pk),
            task=task,
            timeline=line,
            output=timeline.output_of(task.pk),
            failure=timeline.message_of(task.error),
            failed_call=next((call for call in reversed(line.calls) if call.status not in ("ok", "pending")), None),
            limit=timeline.LIMIT,
        )

    @deed
    def cancel(self, request: HttpRequest, task: Task) -> str:
        if _one(actions.cancel([task.pk])).state != Task.State.CANCELLED:
            return "The task had already ended."
        audit.record("cancelled", task)
        return "The task is cancelled, with its sub-tasks."

    @deed
    def retry(self, request: HttpRequest, task: Task) -> HttpResponse:
        again = _one(actions.retry([task.pk]))
        audit.record("retried", task, new_task=str(again.pk))
        messages.success(request, "This is the new task. Writes that the first one made are not repeated.")
        return redirect(admin_url(again))
