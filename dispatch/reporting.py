"""What an agent says about a task that it holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any
from uuid import UUID

import msgspec
from django.conf import settings

from dispatch import spares
from dispatch.leases import Lease, LeaseLost
from dispatch.ledger import FAILED, RUNNING, SUCCEEDED, Ledger, Problem, problem
from dispatch.models import Task
from reach_core import backoff, jsonio
from reach_core.errors import ReachError, TooLarge
from reach_core.shapes import Shape

_MAX_BACKOFF_S = 60


class _Report(Shape, tag_field="type", kw_only=True):
    lease: str = ""  # In a batch.
    n: Annotated[int, msgspec.Meta(ge=1, le=2_000_000_000)] | None = None


class Progress(_Report, tag="progress"):
    message: str


class Output(_Report, tag="output"):
    text: str


class Checkpoint(_Report, tag="checkpoint"):
    checkpoint: Any


class Complete(_Report, tag="complete"):
    result: Any = None


class Fail(_Report, tag="fail"):
    error: Any = None
    retry: bool = False


Report = Progress | Output | Checkpoint | Complete | Fail


@dataclass(slots=True)
class Hold:
    """From a push transport: take the task back unless this is repeated within `seconds`.

    None means that the agent has accepted the task and will report by itself.
    """

    seconds: float | None


@dataclass(slots=True)
class Undelivered:
    """The agent cannot have received the task, so the attempt does not count."""

    reason: str
    unreachable: bool = False


Message = Report | Hold | Undelivered


class Receipt(msgspec.Struct):
    id: UUID
    state: str
    tokens_used: int
    token_budget: int


def report(ledger: Ledger, batches: Sequence[Sequence[tuple[Lease, Message]]]) -> list[list[Receipt | ReachError]]:
    everything = [item for batch in batches for item in batch]
    # A task that ends is rendered for its webhooks. One that streams should not have its input read each time.
    ledger.load([lease.task_id for lease, message in everything if isinstance(message, Complete | Fail)])
    ledger.load([lease.task_id for lease, _ in everything], light=True)
    return [[_receive(ledger, lease, message) for lease, message in batch] for batch in batches]


def _receive(ledger: Ledger, lease: Lease, message: Message) -> Receipt | ReachError:
    task = ledger.tasks.get(lease.task_id)
    if task and task.unconfirmed:
        if not isinstance(message, Undelivered):
            spares.use(ledger, [lease])
        elif lease.is_spare(task):
            ledger.note_spare(task, 0)
    if task is None or task.attempt != lease.attempt:
        return LeaseLost()
    if not _repeats(task, message):
        if not lease.holds(task):
            return LeaseLost()
        if isinstance(message, Progress | Output) and task.last_seq >= settings.REACH_MAX_TASK_EVENTS:
            return TooLarge(f"The task has reached the limit of {settings.REACH_MAX_TASK_EVENTS:,} events.")
        _apply(ledger, task, message)
    return Receipt(task.id, task.state, task.tokens_used, task.token_budget)


def _repeats(task: Task, message: Message) -> bool:
    if task.state == RUNNING and isinstance(message, Complete | Fail):
        return False
    if isinstance(message, _Report) and message.n and message.n <= task.last_report:
        return True
    if isinstance(message, Complete):
        return task.state == SUCCEEDED and task.result == message.result
    return isinstance(message, Fail) and task.state == FAILED and task.error == _as_problem(message.error)


def _apply(ledger: Ledger, task: Task, message: Message) -> None:
    match message:
        case Complete() | Fail():
            ledger.acknowledge(task, message.n)
            _end(ledger, task, message)
            return
        case Hold(seconds):
            ledger.set_timer(task, seconds)
            if seconds is None:
                task.accepted = True
                ledger.acknowledge(task, None)
            return
        case Undelivered(reason, unreachable):
            if unreachable and (instance := ledger.roster.get(task.instance_id or 0)):
                instance.draining = True  # Until a probe finds it well.
                ledger.roster.changed(instance)
            ledger.retry(task, problem("not_delivered", reason), stopped=False, counts=False)
            return
        case Progress():
            ledger.progress(task, message.message)
        case Output():
            ledger.output(task, message.text)
        case Checkpoint():
            ledger.checkpoint(task, message.checkpoint)
    ledger.acknowledge(task, message.n)
    if instance := ledger.roster.get(task.instance_id or 0):
        ledger.roster.heard_from(instance)


def _end(ledger: Ledger, task: Task, message: Complete | Fail) -> None:
    if isinstance(message, Complete):
        ledger.finish(task, SUCCEEDED, result=message.result)
    elif message.retry:
        delay = backoff.jittered(min(_MAX_BACKOFF_S, 2 ** (task.attempt - 1) / 2))
        ledger.retry(task, _as_problem(message.error), stopped=False, delay=delay)
    else:
        ledger.finish(task, FAILED, error=_as_problem(message.error))


def _as_problem(error: Any) -> Problem:
    """Whatever an agent sends as its error, in the shape of every other. Nothing of it is dropped."""
    if error is None or isinstance(error, str):
        return problem("agent_error", error or "The agent gave no reason.")
    if not (isinstance(error, dict) and isinstance(error.get("message"), str)):
        code = error.get("code") if isinstance(error, dict) else None
        return problem(code if isinstance(code, str) else "agent_error", jsonio.dumps(error).decode()[:500], error)
    code = error.get("code", "agent_error")
    if isinstance(code, str) and error.keys() <= {"code", "message", "details"}:
        return problem(code, error["message"], error.get("details"))
    return problem(code if isinstance(code, str) else "agent_error", error["message"], error)
