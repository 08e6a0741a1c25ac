"""Accept tasks into the queue, or say why not."""

import math
from collections import Counter
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Any, Literal
from uuid import UUID

import msgspec
from django.conf import settings

from dispatch import spares, sql
from dispatch.leases import Lease, LeaseLost
from dispatch.ledger import Ledger
from dispatch.models import Task
from dispatch.routing.plans import agents_of, plan_for
from dispatch.signals import callback_checks
from reach_core import jsonio, rows, tracing
from reach_core.errors import InvalidRequest, ReachError, TooManyRequests, Unprocessable
from reach_core.ids import new_id
from reach_core.shapes import Label, Shape, did_you_mean
from registry import cache, lookups
from registry.models import Tenant

_TENANT_SHARE = 0.8  # Of the room that other tenants leave.
_SUBTASK_HEADROOM = 2  # A queue that is full of parents must still take the sub-tasks that let them finish.


class TaskRequest(Shape):
    skills: Annotated[list[Label], msgspec.Meta(max_length=50)] = []
    input: Any = None
    priority: Literal["high", "normal", "low"] | None = None
    session_id: Label | None = None
    user_id: Label | None = None
    deadline_s: Annotated[float, msgspec.Meta(gt=0, le=366 * 86400)] | None = None
    max_attempts: Annotated[int, msgspec.Meta(ge=1, le=100)] | None = None
    token_budget: Annotated[int, msgspec.Meta(ge=1, le=1_000_000_000)] | None = None
    callback: Annotated[str, msgspec.Meta(max_length=2000)] | None = None
    idempotency_key: Annotated[str, msgspec.Meta(max_length=255)] | None = None


@dataclass(slots=True)
class Submission:
    tenant: Tenant
    request: TaskRequest
    entry: str = "api"
    reply_to: Any = None
    idempotency_key: str = ""
    trace_id: str = ""
    parent: Lease | None = None
    retry_of: UUID | None = None

    def key(self) -> str | None:
        given = self.request.idempotency_key or self.idempotency_key
        return jsonio.digest([self.tenant.pk, self.parent and self.parent.task_id, given]) if given else None


class QueueFull(TooManyRequests):
    code = "queue_full"


Outcome = Task | ReachError


def submit(ledger: Ledger, batches: list[list[Submission]]) -> list[list[Outcome]]:
    """A batch is one tenant's. A bad task is refused alone, but a queue with too little room refuses them all."""
    everything = [submission for batch in batches for submission in batch]
    spares.use(ledger, [submission.parent for submission in everything if submission.parent])
    known = _by_key(ledger, [key for submission in everything if (key := submission.key())])
    if not all(map(_has_agent, everything)):
        cache.refresh()  # The agent may be newer than the cache.
    queued: Counter[int] = Counter()
    for lane in ledger.lanes.by_id.values():
        queued[lane.tenant_id] += lane.pending
    return [_submit_batch(ledger, batch, known, queued) for batch in batches]


def _submit_batch(
    ledger: Ledger, batch: list[Submission], known: dict[str, Task], queued: Counter[int]
) -> list[Outcome]:
    outcomes: list[Outcome] = []
    new: dict[object, Task] = {}
    for submission in batch:
        try:
            parent = _parent(ledger, submission)
            key = submission.key()
            if key and (earlier := known.get(key) or new.get(key)):
                outcomes.append(_repeated(earlier, submission))
                continue
            task = _draft(ledger, submission, parent, key)
        except ReachError as error:
            outcomes.append(error)
        else:
            outcomes.append(new.setdefault(key or task.id, task))
    if new and (refusal := _no_room(batch[0], len(new), queued)):
        return [refusal] * len(batch)
    for task in new.values():
        ledger.create(task)
        queued[task.tenant_id] += 1
        if task.idempotency_key:
            known[task.idempotency_key] = task
    return outcomes


def _by_key(ledger: Ledger, keys: list[str]) -> dict[str, Task]:
    tasks = ledger.select(*sql.one_of("idempotency_key", keys)) if keys else []
    return {task.idempotency_key or "": task for task in tasks}


def _repeated(earlier: Task, submission: Submission) -> Task:
    if earlier.fingerprint != _fingerprint(submission.request):
        raise Unprocessable(
            f"This idempotency key was used for a different task, {earlier.id}. Send a new key with a new task.",
            code="idempotency_key_reused",
        )
    return earlier


def _fingerprint(request: TaskRequest) -> str:
    # Not the deadline, which a client that tries again may have worked out anew.
    return jsonio.digest([sorted(set(request.skills)), request.input, request.session_id, request.user_id])


def _parent(ledger: Ledger, submission: Submission) -> Task | None:
    if submission.parent is None:
        return None
    parent = ledger.tasks.get(submission.parent.task_id)
    if parent is None or not submission.parent.holds(parent):
        raise LeaseLost
    if parent.depth >= settings.REACH_MAX_TASK_DEPTH:
        raise Unprocessable(
            f"Sub-tasks may nest {settings.REACH_MAX_TASK_DEPTH} deep, and this one would go deeper. "
            "Are agents passing the work round in a circle?",
            code="depth_exceeded",
        )
    return parent


def _has_agent(submission: Submission) -> bool:
    return bool(plan_for.sync(submission.tenant.pk, tuple(sorted(set(submission.request.skills)))).targets)


def _no_agent(submission: Submission) -> ReachError:
    skills = submission.request.skills
    offered = {skill for agent in agents_of(submission.tenant.pk) for skill in agent.skills}
    if unknown := [skill for skill in skills if skill not in offered]:
        message = f"No registered agent has the skill `{unknown[0]}`.{did_you_mean(unknown[0], offered)}"
    elif skills:
        message = f"No one agent has all of the skills {', '.join(f'`{skill}`' for skill in skills)}."
    else:
        message = "No agent is registered."
    return Unprocessable(message, code="no_agent", details={"skills": skills})


def _reply_to(submission: Submission) -> Any:
    if (callback := submission.request.callback) is None:
        return submission.reply_to
    if not callback_checks:
        raise InvalidRequest("This server does not deliver to callbacks.")
    for check in callback_checks:
        callback = check(submission.tenant, callback)
    return {**(submission.reply_to or {}), "callback": callback}


def _draft(ledger: Ledger, submission: Submission, parent: Task | None, key: str | None) -> Task:
    if not _has_agent(submission):
        raise _no_agent(submission)
    request = submission.request
    task = rows.build(
        Task,
        id=new_id(),
        tenant_id=submission.tenant.pk,
        skills=list(dict.fromkeys(request.skills)),
        input=request.input,
        priority=request.priority or (parent.priority if parent else "normal"),
        session_id=request.session_id or "",
        user_id=request.user_id or "",
        max_attempts=request.max_attempts or settings.REACH_TASK_ATTEMPTS,
        token_budget=request.token_budget or settings.REACH_TASK_TOKEN_BUDGET,
        deadline=ledger.now + timedelta(seconds=request.deadline_s) if request.deadline_s else None,
        entry=submission.entry,
        reply_to=_reply_to(submission),
        trace_id=submission.trace_id or tracing.trace_id_from(""),
        idempotency_key=key,
        fingerprint=_fingerprint(request) if key else "",
        retry_of=submission.retry_of,
        created_at=ledger.now,
    )
    if parent:
        left = max(0, parent.token_budget - parent.tokens_used)
        task.parent_id, task.depth, task.entry, task.trace_id = parent.id, parent.depth + 1, "subtask", parent.trace_id
        task.token_budget = min(left, request.token_budget or left)
        task.session_id, task.user_id = task.session_id or parent.session_id, task.user_id or parent.user_id
        task.deadline = min(filter(None, (task.deadline, parent.deadline)), default=None)
    return task


def _no_room(submission: Submission, count: int, queued: Counter[int]) -> ReachError | None:
    tenant = submission.tenant
    own = queued[tenant.pk]
    scale = _SUBTASK_HEADROOM if submission.parent else 1
    limit = settings.REACH_MAX_PENDING_TASKS * scale - (queued.total() - own)
    if tenant.max_pending_tasks is not None:
        limit = min(limit, tenant.max_pending_tasks * scale)
    elif len(lookups.tenants.sync()) > 1:
        limit = math.ceil(limit * _TENANT_SHARE)
    if own + count <= limit:
        return None
    return QueueFull(
        "Too many tasks are waiting right now. Please try again in a few moments.",
        details={"pending": own, "room": max(0, limit - own)},
        retry_after=5,
    )
