"""The one writer of task state.

A ledger lives for one transaction, which holds the dispatch lock. Tasks change in memory, and each is written once
with all the others. Slots, quotas and the queue's length are therefore exact, in any number of processes.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from dispatch import finish_log, sql, topics
from dispatch.lanes import Lanes
from dispatch.models import Attempt, Event, Instance, Task
from dispatch.roster import Roster
from dispatch.signals import events_recorded
from reach_core import hints, jsonio, rows

PENDING, DISPATCHED, RUNNING, SUCCEEDED, FAILED, CANCELLED = Task.State.values

Problem = dict[str, Any]

_MAX_STOPS = 1000
_MAX_PROGRESS_KEPT = 2000  # On the task, which is rewritten often. The event has all of it.
_BYTES_PER_TOKEN = 3  # An estimate: the lock is no place to run a tokeniser.
_CHANGING = (
    "state result error progress has_subtasks open_subtasks lane instance agent_name instance_name routing attempt "
    "max_attempts last_seq last_report streaming accepted unconfirmed spare_attempt tokens_used dispatched_at "
    "started_at finished_at due_at"
).split()


def problem(code: str, message: str, details: Any = None) -> Problem:
    return {"code": code, "message": message, "details": details}


CLAIM_LOST = problem("claim_lost", "The instance that claimed the task does not have it.")


class Ledger:
    def __init__(self) -> None:
        sql.lock_dispatch()
        self.now = timezone.now()
        self.tasks: dict[UUID, Task] = {}
        self.lanes = Lanes()
        self.roster = Roster(self.now)
        self.topics: set[str] = set()
        self._new: dict[UUID, Task] = {}
        self._changed: dict[UUID, Task] = {}
        self._checkpointed: dict[UUID, Task] = {}
        self._ended_under: Counter[UUID] = Counter()
        self._events: list[Event] = []
        self.attempts: list[Attempt] = []

    def select(self, where: str, params: Sequence[Any] = (), *, light: bool = False) -> list[Task]:
        """Lock and read tasks. The condition sees changes only up to the last `flush`.

        Rows are locked as well as dispatch, because budgets and the call journal take only the row's lock.
        """
        found = sql.select(Task, where, params, without=("input", "checkpoint") if light else (), lock=True)
        for task in found:
            known = self.tasks.setdefault(task.id, task)
            if not light and "input" not in known.__dict__:
                known.input = task.input
                known.__dict__.setdefault("checkpoint", task.checkpoint)
        return [self.tasks[task.id] for task in found]

    def load(self, ids: Collection[UUID], *, light: bool = False) -> dict[UUID, Task]:
        # Another step of this commit may have read a task without its input.
        if missing := {pk for pk in ids if pk not in self.tasks or not (light or "input" in self.tasks[pk].__dict__)}:
            self.select(*sql.one_of("id", missing), light=light)
        return self.tasks

    def held_by(self, instances: Collection[Instance], *, light: bool = False) -> list[Task]:
        self.flush()
        return self.select(*sql.one_of("instance_id", [i.pk for i in instances]), light=light) if instances else []

    def create(self, task: Task) -> None:
        self.tasks[task.id] = self._new[task.id] = task
        task.created_at = self.now
        if task.parent_id:
            parent = self._changed[task.parent_id] = self.tasks[task.parent_id]
            parent.open_subtasks += 1
            parent.has_subtasks = True
        self.queue(task)
        self._record(task, "task.created", {})

    def queue(self, task: Task, for_agent: int | None = None, for_instance: int | None = None) -> None:
        """Put a task that is not running into a lane. It keeps its place in the order of submission."""
        self._move(task, PENDING)
        task.agent_name = task.instance_name = ""
        self.lanes.enter(task, for_agent, for_instance)

    def dispatch(self, task: Task, instance: Instance, agent: str, routing: Any, collect_in: float | None) -> None:
        self._move(task, DISPATCHED, collect_in)
        task.instance_id, task.instance_name, task.agent_name = instance.pk, instance.name, agent
        task.routing, task.dispatched_at = routing, self.now
        self._record(task, "task.dispatched", {"agent": agent, "instance": instance.name, **routing})

    def start(self, task: Task, timer: float | None, unconfirmed: Any = None) -> None:
        task.state, task.started_at, task.unconfirmed = RUNNING, self.now, unconfirmed
        if task.spare_attempt > task.attempt:  # A spare lease with that number is still out there.
            task.attempt, task.max_attempts = task.attempt + 1, task.max_attempts + 1
        task.attempt += 1
        task.last_report, task.streaming, task.accepted = 0, False, False
        self._shrink_context(task)
        self.set_timer(task, timer)
        self._record(
            task, "task.started", {"attempt": task.attempt, "agent": task.agent_name, "instance": task.instance_name}
        )

    def confirm(self, task: Task) -> None:
        task.unconfirmed = None
        self._changed[task.id] = task

    def note_spare(self, task: Task, attempt: int) -> None:
        task.spare_attempt = attempt
        self._changed[task.id] = task

    def switch_to_spare(self, task: Task) -> None:
        """The attempt whose lease was never used does not count, and the next keeps its slot."""
        self._end_attempt(task, "requeued", CLAIM_LOST, stopped=False)
        self._record(task, "task.requeued", {"attempt": task.attempt, "error": CLAIM_LOST, "delay_s": 0})
        task.spare_attempt, task.max_attempts = 0, task.max_attempts + 1
        self.start(task, None)

    def _shrink_context(self, task: Task) -> None:
        """Only the checkpoint is left in the agent's context. The tasks above win the rest back too."""
        won = task.tokens_used and task.tokens_used - _size_of(task.checkpoint, task.tokens_used)
        payer = task if won else None
        while payer:
            payer.tokens_used = max(0, payer.tokens_used - won)
            self._changed[payer.id] = payer
            payer = self.load([payer.parent_id], light=True).get(payer.parent_id) if payer.parent_id else None

    def progress(self, task: Task, message: str) -> None:
        task.progress = message[:_MAX_PROGRESS_KEPT]
        self._record(task, "task.progress", {"message": message})

    def output(self, task: Task, text: str) -> None:
        task.streaming = True
        self._record(task, "task.output", {"text": text})

    def checkpoint(self, task: Task, checkpoint: Any) -> None:
        task.checkpoint = checkpoint
        self._shrink_context(task)
        self._checkpointed[task.id] = self._changed[task.id] = task

    def acknowledge(self, task: Task, number: int | None) -> None:
        """Note a report from the running attempt."""
        task.last_report = number or task.last_report
        self._changed[task.id] = task
        if task.streaming:
            self.set_timer(task, settings.REACH_STREAM_SILENCE_S)
        elif task.accepted:
            self.set_timer(task, settings.REACH_ACCEPTED_SILENCE_S)

    def set_timer(self, task: Task, seconds: float | None) -> None:
        """Have the sweep look at the task then, or at its deadline if that is sooner."""
        due = None if seconds is None else self.now + timedelta(seconds=seconds)
        task.due_at = min(due, task.deadline) if due and task.deadline else due or task.deadline
        self._changed[task.id] = task

    def retry(self, task: Task, error: Problem, *, stopped: bool, delay: float = 0, counts: bool = True) -> None:
        """End the running attempt. The task is requeued if it has attempts left, and fails if not."""
        if not counts:
            task.max_attempts += 1
        if task.attempt >= task.max_attempts:
            if stopped and task.progress:
                error = problem(
                    error["code"], f"{error['message']} Last progress: {task.progress}", {"progress": task.progress}
                )
            self.finish(task, FAILED, error=error, stopped=stopped)
            return
        self._end_attempt(task, "requeued", error, stopped)
        if delay:
            self._move(task, PENDING, delay)
        else:
            self.queue(task)
        self._record(task, "task.requeued", {"attempt": task.attempt, "error": error, "delay_s": round(delay, 3)})

    def finish(
        self, task: Task, state: str, *, result: Any = None, error: Problem | None = None, stopped: bool = False
    ) -> None:
        """A task that fails or is cancelled takes its unfinished descendants with it."""
        if task.ended:
            return
        self._end(task, state, result, error, stopped)
        if state == SUCCEEDED or not task.has_subtasks:
            return
        self.flush()
        cause = problem("cancelled", f"A task above it {'failed' if state == FAILED else 'was cancelled'}.")
        parents = [task.id]
        while parents:
            subtasks = self.select(*sql.one_of("parent_id", parents))
            parents = [subtask.id for subtask in subtasks if subtask.has_subtasks]
            for subtask in subtasks:
                if not subtask.ended:
                    self._end(subtask, CANCELLED, None, cause, stopped=True)

    def _end(self, task: Task, state: str, result: Any, error: Problem | None, stopped: bool) -> None:
        if task.state == RUNNING:
            self._end_attempt(task, state, error, stopped)
        self._move(task, state)
        task.result, task.error, task.finished_at, task.due_at = result, error, self.now, None
        self._record(task, f"task.{state}", {"result": result} if state == SUCCEEDED else {"error": error})
        if task.parent_id:
            self._ended_under[task.parent_id] += 1

    def end_if_overdue(self, task: Task) -> bool:
        if task.deadline is None or task.deadline > self.now:
            return False
        when = "while it was running" if task.state == RUNNING else "before an agent was free to take it"
        self.finish(task, FAILED, error=problem("deadline_exceeded", f"Its deadline passed {when}."), stopped=True)
        return True

    def _move(self, task: Task, state: str, timer: float | None = None) -> None:
        self.lanes.leave(task)
        task.state, task.instance_id, task.unconfirmed = state, None, None
        self.set_timer(task, timer)

    def _end_attempt(self, task: Task, outcome: str, error: Problem | None, stopped: bool) -> None:
        attempt = rows.build(
            Attempt,
            task_id=task.id,
            number=task.attempt,
            agent_name=task.agent_name,
            instance_name=task.instance_name,
            outcome=outcome,
            stopped=stopped,
            error=error,
            started_at=task.started_at or self.now,
            finished_at=self.now,
        )
        self.attempts.append(attempt)
        if stopped and task.instance_id and (instance := self.roster.get(task.instance_id)):
            instance.stops = [*(instance.stops or [])[1 - _MAX_STOPS :], attempt.stop_notice()]
            self.roster.changed(instance)
            self.topics.add(topics.stop(instance.agent_id, instance.name))

    def _record(self, task: Task, kind: str, data: Any) -> None:
        task.last_seq += 1
        self._changed[task.id] = task
        event = rows.build(Event, task_id=task.id, seq=task.last_seq, type=kind, data=data, created_at=self.now)
        event._state.fields_cache = {"task": task}
        self._events.append(event)

    @property
    def unwritten(self) -> Collection[Task]:
        """The new tasks, which no query sees yet."""
        return self._new.values()

    def flush(self, *, new: bool = True) -> None:
        """Write the tasks, so that the next query sees them. New ones can wait, to be written only once."""
        parents = self.load(self._ended_under, light=True)
        for parent_id, ended in self._ended_under.items():
            if parent := parents.get(parent_id):
                parent.open_subtasks -= ended
                self._changed[parent_id] = parent
        rows.update([task for task in self._changed.values() if task.id not in self._new], _CHANGING)
        if new:
            rows.insert(list(self._new.values()))
            self._new.clear()
        self._ended_under.clear()
        self._changed.clear()

    def save(self) -> None:
        with rows.together():
            self.flush()
            self.lanes.save()
            self.roster.save()
            rows.insert(self.attempts)
            rows.insert(self._events)
        rows.update(list(self._checkpointed.values()), ["checkpoint"])
        if self._events:
            events_recorded.send(Task, events=self._events)
            self.topics.update(map(topics.task, {event.task_id for event in self._events}), [topics.ANY_TASK])
        hints.send(self.topics)
        if finished := [event.task for event in self._events if event.type in Event.FINAL]:
            transaction.on_commit(lambda: finish_log.write(finished), robust=True)


def _size_of(checkpoint: Any, at_most: int) -> int:
    """The tokens of a context that holds only the checkpoint."""
    return min(at_most, len(jsonio.dumps(checkpoint)) // _BYTES_PER_TOKEN) if checkpoint is not None else 0
