"""Everything that the board shows at one moment. Its size and cost do not depend on the rate of tasks."""

from typing import Annotated, Any
from uuid import UUID

import msgspec
from django.db.models import F, Q, QuerySet
from django.db.models.functions import Coalesce

from dispatch.models import Task
from reach_core.shapes import Shape
from reach_site.console.figures import load, previews, timeline
from reach_site.console.templatetags.console import gist, headline, tone
from registry.lookups import own_or_shared
from registry.models import Agent

CARDS = 12  # In each column.
_AGENTS = 40
_FILTERED_AMONG = (100, 2000)  # The ended tasks that a filter looks through: the second if the first has too few.

Text = Annotated[str, msgspec.Meta(max_length=200, pattern=r"^[^\x00]*$")]


class View(Shape):
    """What a viewer asks to see."""

    tenant: Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)] = 0
    agent: Text = ""
    text: Text = ""  # A skill, a session or a user.
    task: UUID | None = None  # Whose output to follow.


def take(view: View) -> dict[str, Any]:
    agents = Agent.objects.filter(own_or_shared(view.tenant)) if view.tenant else Agent.objects.all()
    loads = load.of_agents(agents.filter(name=view.agent) if view.agent else agents)
    waiting = Task.objects.filter(state=Task.State.PENDING).order_by("-pk").values_list("pk", flat=True)
    held = _matching(load.held_tasks(), view).values_list("pk", flat=True)
    running = sorted(held)
    ended = _ended(view)
    columns = {
        "waiting": list(_matching(waiting, view)[:CARDS]),
        "running": running[-CARDS:][::-1],
        "succeeded": [pk for pk, state in ended if state == Task.State.SUCCEEDED][:CARDS],
        "failed": [pk for pk, state in ended if state != Task.State.SUCCEEDED][:CARDS],
    }
    wanted = [pk for column in columns.values() for pk in column] + ([view.task] if view.task else [])
    rows = previews.tasks().annotate(progress_start=previews.start_of("progress")).prefetch_related("tenant")
    cards = {task.pk: _card(task) for task in rows.filter(pk__in=wanted)}
    return {
        "columns": _placed(columns, cards),
        "counts": {"waiting": _queued(view), "running": len(running)},
        "agents": [
            {
                "id": each.agent.pk,
                "name": each.agent.name,
                "state": each.state,
                "tone": tone(each.state),
                "held": each.held,
                "slots": each.slots,
            }
            for each in sorted(loads, key=lambda each: not each.instances)[:_AGENTS]
        ],
        "followed": {**cards[view.task], "output": timeline.output_of(view.task, 500, 8000)}
        if view.task in cards
        else None,
    }


def _matching(tasks: QuerySet[Any, Any], view: View) -> QuerySet[Any, Any]:
    if view.tenant:
        # The sum keeps the database off the tenant's index, which holds all of its history.
        tasks = tasks.alias(owner=F("tenant") + 0).filter(owner=view.tenant)
    if view.agent:
        tasks = tasks.filter(agent_name=view.agent)
    if view.text:
        tasks = tasks.alias(needs=previews.start_of("skills"))
        tasks = tasks.filter(
            Q(needs__icontains=view.text) | Q(session_id__icontains=view.text) | Q(user_id__icontains=view.text)
        )
    return tasks


def _ended(view: View) -> list[tuple[UUID, str]]:
    """The latest to end. Failures have a window of their own, so that a flood of successes does not hide them."""
    sizes = _FILTERED_AMONG if view.tenant or view.agent or view.text else (2 * CARDS,)
    windows = [
        Task.objects.filter(finished_at__isnull=False).order_by("-finished_at"),
        *(Task.objects.filter(state=state).order_by("-pk") for state in Task.FINAL),
        *([Task.objects.filter(tenant=view.tenant).order_by("-pk")] if view.tenant else []),
    ]
    found: set[Any] = set()
    for window in windows:
        for size in sizes:
            matching = _matching(Task.objects.filter(pk__in=window.values("pk")[:size]), view)
            # By an expression, or the database might walk the whole index of `finished_at` in search of a match.
            latest = matching.order_by(Coalesce("finished_at", "finished_at").desc(nulls_last=True))[: 2 * CARDS]
            ended = [row for row in latest.values_list("finished_at", "pk", "state") if row[0]]
            if len(ended) == 2 * CARDS:
                break
        found.update(ended)
    return [(pk, state) for _, pk, state in sorted(found, reverse=True)]


def _placed(columns: dict[str, list[UUID]], cards: dict[UUID, dict[str, Any]]) -> dict[str, list[dict[str, Any]]]:
    """A task can move while the columns are read, so its card's own state decides where it goes."""
    column_of = {"pending": "waiting", "dispatched": "running", "cancelled": "failed"}
    placed: dict[str, list[dict[str, Any]]] = {name: [] for name in columns}
    for pk in dict.fromkeys(pk for column in columns.values() for pk in column if pk in cards):
        placed[column_of.get(cards[pk]["state"], cards[pk]["state"])].append(cards[pk])
    return {name: found[:CARDS] for name, found in placed.items()}


def _queued(view: View) -> int | None:
    if view.agent or view.text:
        return None
    waiting = load.waiting_by_tenant()
    return waiting[view.tenant] if view.tenant else waiting.total()


def _card(task: Any) -> dict[str, Any]:
    return {
        "id": task.pk,
        "state": task.state,
        "tone": tone(task.state),
        "title": headline(task),
        "note": gist(task.error_start if task.ended else task.progress_start),
        "who": " · ".join(filter(None, [task.tenant.name, task.agent_name or ", ".join(task.skills)[:100]])),
        "attempt": task.attempt,
        "since": (task.started_at if task.state == Task.State.RUNNING else task.created_at).timestamp(),
        "until": task.finished_at and task.finished_at.timestamp(),
    }
