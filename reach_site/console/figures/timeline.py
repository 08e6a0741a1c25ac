"""A task's life as one waterfall: entry, routing, attempts with what happened in each, and deliveries."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from dispatch.models import Attempt, Event, Task
from reach_site.console.figures import previews
from reach_site.console.templatetags.console import admin_url, brief, gist, number, short_id, tone

LIMIT = 200  # Of each kind of step. The latest are kept, since that is where a task fails.


@dataclass
class Step:
    start: datetime
    end: datetime | None  # None for a moment.
    icon: str
    tone: str
    title: str
    detail: str = ""
    url: str = ""
    depth: int = 0
    left: float = 0
    width: float = 0


class Timeline:
    def __init__(self, task: Task) -> None:
        self.task = task
        self.is_cut = False
        self._now = task.finished_at or timezone.now()
        self._events = self._latest(task.events.exclude(type__in=("task.output", *Event.FINAL)), "seq")
        self._deliveries = self._latest(task.deliveries.defer("data").prefetch_related("endpoint", "attempts"))
        self.calls = self._latest(previews.calls().filter(task=task))
        steps = [*self._queueing(), *self._attempts(), *self._progress(), *self._calls(), *self._subtasks()]
        self.steps = [*sorted(steps, key=lambda step: step.start), *self._ending(), *self._delivering()]
        self._scale()

    @property
    def is_live(self) -> bool:
        sending = any(not (delivery.finished_at or delivery.failures) for delivery in self._deliveries)
        return not self.task.ended or sending

    def _latest(self, rows: QuerySet[Any], order: str = "pk") -> list[Any]:
        found = list(rows.order_by(f"-{order}")[: LIMIT + 1])
        self.is_cut |= len(found) > LIMIT
        return found[:LIMIT][::-1]

    def _scale(self) -> None:
        """The axis spans the task itself. A delivery retried hours later sits at its right edge."""
        start = self.task.created_at
        horizon = self._now + max(self._now - start, timedelta(seconds=2))
        last = max(min(step.end or step.start, horizon) for step in self.steps if step.start <= horizon)
        span = max(last - start, timedelta(milliseconds=4))
        self.ticks = [span * quarter / 4 for quarter in range(5)]
        for step in self.steps:
            step.left = min(100, max(0, 100 * (step.start - start) / span))
            step.width = min(100 - step.left, 100 * ((step.end or step.start) - step.start) / span)

    def _queueing(self) -> Iterator[Step]:
        task = self.task
        routed = [event for event in self._events if event.type == "task.dispatched"]

        def waits_until(since: datetime) -> datetime:
            return next((event.created_at for event in routed if event.created_at >= since), self._now)

        needs = f"needs {', '.join(task.skills)}" if task.skills else "needs no particular skill"
        detail = f"through {task.entry}, {task.priority} priority, {needs}"
        yield Step(task.created_at, waits_until(task.created_at), "login", "plain", "Submitted", detail)
        for event in self._events:
            data = event.data or {}
            if event.type == "task.dispatched":
                why = explain(data)
                yield Step(
                    event.created_at, None, "alt_route", "accent", f"Routed to {data.get('agent', 'an agent')}", why
                )
            elif event.type == "task.requeued":
                why = message_of(data.get("error"))
                yield Step(event.created_at, waits_until(event.created_at), "replay", "warn", "Queued again", why)

    def _attempts(self) -> Iterator[Step]:
        task = self.task
        attempts = list(task.attempts.order_by("number"))
        if task.state == Task.State.RUNNING and task.started_at:
            where = {"agent_name": task.agent_name, "instance_name": task.instance_name}
            attempts.append(
                Attempt(
                    number=task.attempt, outcome="running", started_at=task.started_at, finished_at=self._now, **where
                )
            )
        for attempt in attempts:
            detail = f"on {attempt.agent_name} / {attempt.instance_name}"
            outcome = "bad" if attempt.outcome == "requeued" else tone(attempt.outcome)
            yield Step(
                attempt.started_at, attempt.finished_at, "smart_toy", outcome, f"Attempt {attempt.number}", detail
            )

    def _progress(self) -> Iterator[Step]:
        for event in self._events:
            if event.type == "task.progress":
                yield Step(event.created_at, None, "notes", "plain", "", brief(event.data["message"], 300), depth=1)

    def _calls(self) -> Iterator[Step]:
        for call in self.calls:
            if call.status != "ok":
                detail = f"{call.get_status_display()}. {brief(call.summary, 200)}"
            elif call.tokens_before > call.tokens:
                detail = f"{number(call.tokens)} tokens, trimmed from {number(call.tokens_before)}"
            else:
                detail = f"{number(call.tokens)} tokens"
            detail = f"Replayed, not sent again. {detail}" if call.replay_of_id else detail
            end = self._now if call.status in call.OPEN else call.created_at + timedelta(milliseconds=call.duration_ms)
            colour = "accent" if call.status == "ok" else tone(call.status)
            yield Step(
                call.created_at,
                max(end, call.created_at),
                "swap_horiz",
                colour,
                call.tool_name,
                detail,
                admin_url(call),
                1,
            )

    def _subtasks(self) -> Iterator[Step]:
        for task in self._latest(previews.tasks().filter(parent=self.task)):
            detail = f"{task.state}. {gist(task.error_start or task.input_start)}"
            end = task.finished_at or max(self._now, task.created_at)
            yield Step(
                task.created_at,
                end,
                "account_tree",
                tone(task.state),
                f"Sub-task {short_id(task.pk)}",
                detail,
                admin_url(task),
                1,
            )

    def _ending(self) -> Iterator[Step]:
        if self.task.ended:
            state = self.task.state
            icon = {"succeeded": "check_circle", "failed": "error"}.get(state, "cancel")
            yield Step(self._now, None, icon, tone(state), state.title(), message_of(self.task.error))

    def _delivering(self) -> Iterator[Step]:
        for delivery in self._deliveries:
            title, url = f"{delivery.type} to {delivery.endpoint or delivery.channel}", admin_url(delivery)
            attempts = list(delivery.attempts.all())
            if not attempts:
                detail = f"{delivery.state}. {brief(delivery.last_error)}"
                yield Step(delivery.created_at, None, "outbox", tone(delivery.state), title, detail, url)
            for attempt in attempts[-20:]:
                end = attempt.started_at + timedelta(milliseconds=attempt.duration_ms or 0)
                unanswered = attempt.duration_ms is None and not attempt.error
                outcome = "sending" if unanswered else "failed" if attempt.error else "delivered"
                detail = f"attempt {attempt.number}: {brief(attempt.error, 200) or outcome}"
                yield Step(attempt.started_at, end, "outbox", tone(outcome), title, detail, url)


def message_of(error: Any) -> str:
    return brief(error.get("message", error) if isinstance(error, dict) else error or "", 300)


def explain(routing: dict[str, Any]) -> str:
    """The routing decision in words."""
    route = f"by route {routing['route']}" if routing.get("route") else ""
    parts = [route, routing.get("strategy", "").replace("_", " "), routing.get("reason", "")]
    return ", ".join(filter(None, dict.fromkeys(parts)))


def output_of(task_id: Any, pieces: int = 2000, characters: int = 20_000) -> str:
    """The end of what the latest attempt has streamed."""
    events = Event.objects.filter(task=task_id, type__in=("task.output", "task.started")).order_by("-seq")
    texts, size = [], 0
    for kind, data in events.values_list("type", "data")[:pieces]:
        if kind == "task.started" or not data or size > characters:
            break
        texts.append(data["text"])
        size += len(data["text"])
    return "".join(reversed(texts))[-characters:]
