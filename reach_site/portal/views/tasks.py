from django.http import HttpResponse
from django.urls import resolve

from dispatch import actions
from dispatch.models import Task
from reach_site.console.figures import previews, timeline
from reach_site.console.templatetags.console import short_id
from reach_site.portal.forms import TaskFilters
from reach_site.portal.views.base import Section, deed, page
from registry import audit

_OWN_PAGES = {"dispatch_task_show": "tasks-show", "notify_delivery_show": "deliveries-show"}


class Tasks(Section):
    name = "tasks"
    model = Task

    @page("")
    def index(self) -> HttpResponse:
        filters = TaskFilters(self.request.GET)
        found = filters.page(self.request, self.tenant, self.own(previews.tasks()))
        return self.render("tasks", "Tasks", filters=filters, page=found)

    @page("<uuid:pk>/")
    def show(self, task: Task) -> HttpResponse:
        line = timeline.Timeline(task)
        for step in line.steps:
            step.url = step.url and self._own_page(step.url)
        return self.render(
            "task",
            f"Task {short_id(task.pk)}",
            task=task,
            timeline=line,
            output=timeline.output_of(task.pk),
            failure=timeline.message_of(task.error),
        )

    @deed("<uuid:pk>/cancel/")
    def cancel(self, task: Task) -> HttpResponse:
        (outcome,) = actions.cancel([task.pk], self.tenant.pk)
        if isinstance(outcome, Exception):
            raise outcome
        if task.ended or outcome.state != Task.State.CANCELLED:
            return self.done("The task had already ended.", "show", task.pk)
        audit.record("cancelled", task)
        return self.done("The task is cancelled, with its sub-tasks.", "show", task.pk)

    def _own_page(self, admin_url: str) -> str:
        """The portal's page for what a step links to in the admin, if it has one."""
        match = resolve(admin_url)
        name = _OWN_PAGES.get(match.url_name or "")
        return self.url(name, match.kwargs["pk"]) if name else ""
