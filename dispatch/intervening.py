"""What a tenant or an operator can do to a task that exists."""

from uuid import UUID

from dispatch import submitting
from dispatch.ledger import CANCELLED, FAILED, Ledger, problem
from dispatch.models import Task
from dispatch.submitting import Outcome, Submission, TaskRequest
from reach_core.errors import Conflict, NotFound

# A task, and the tenant that it must belong to. None stands for an operator.
Named = tuple[UUID, int | None]


def no_such_task(task_id: UUID) -> NotFound:
    return NotFound(f"There is no task {task_id}.")


def _find(ledger: Ledger, named: list[Named]) -> list[Outcome]:
    tasks = ledger.load([pk for pk, _ in named])
    return [
        task if (task := tasks.get(pk)) and tenant_id in (None, task.tenant_id) else no_such_task(pk)
        for pk, tenant_id in named
    ]


def cancel(ledger: Ledger, named: list[Named]) -> list[Outcome]:
    """A task that has already ended is returned as it is."""
    found = _find(ledger, named)
    for task in found:
        if isinstance(task, Task):
            ledger.finish(task, CANCELLED, error=problem("cancelled", "The task was cancelled."), stopped=True)
    return found


def retry(ledger: Ledger, named: list[Named]) -> list[Outcome]:
    """A final state is final, so each retry is a new task. Asking twice gives the same one."""
    return [_retry(ledger, task) if isinstance(task, Task) else task for task in _find(ledger, named)]


def _retry(ledger: Ledger, task: Task) -> Outcome:
    if task.state not in (FAILED, CANCELLED):
        return Conflict(f"Only a failed or cancelled task can be retried, and this one is {task.state}.")
    request = TaskRequest(
        skills=task.skills,
        input=task.input,
        priority=task.priority,  # type: ignore[arg-type]
        session_id=task.session_id,
        user_id=task.user_id,
        max_attempts=task.max_attempts,
        token_budget=task.token_budget,
        deadline_s=(task.deadline - task.created_at).total_seconds() if task.deadline else None,
    )
    again = Submission(
        task.tenant,
        request,
        entry=task.entry,
        reply_to=task.reply_to,
        idempotency_key=f"retry of {task.id}",
        trace_id=task.trace_id,
        retry_of=task.journal_id,
    )
    ledger.flush()
    return submitting.submit(ledger, [[again]])[0][0]
