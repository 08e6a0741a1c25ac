"""Submit, cancel and retry, for every door.

The synchronous functions take lists and return a task or an error for each item. The async ones raise the error.
`tenant_id` limits an action to that tenant's tasks.
"""

from collections.abc import Sequence
from uuid import UUID

from dispatch import intervening, steps, submitting
from dispatch.models import Task
from dispatch.submitting import Outcome, Submission


def submit(submissions: Sequence[Submission]) -> list[Outcome]:
    return [outcome for (outcome,) in steps.run_now(submitting.submit, [[submission] for submission in submissions])]


def cancel(ids: Sequence[UUID], tenant_id: int | None = None) -> list[Outcome]:
    return steps.run_now(intervening.cancel, [(pk, tenant_id) for pk in ids])


def retry(ids: Sequence[UUID], tenant_id: int | None = None) -> list[Outcome]:
    return steps.run_now(intervening.retry, [(pk, tenant_id) for pk in ids])


async def submit_batch(submissions: list[Submission]) -> list[Outcome]:
    """One tenant's tasks. If the queue has too little room for them all, it takes none."""
    return await steps.run(submitting.submit, submissions)


async def submit_one(submission: Submission) -> Task:
    (outcome,) = await submit_batch([submission])
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


async def cancel_one(task_id: UUID, tenant_id: int | None = None) -> Task:
    return await steps.run(intervening.cancel, (task_id, tenant_id))


async def retry_one(task_id: UUID, tenant_id: int | None = None) -> Task:
    return await steps.run(intervening.retry, (task_id, tenant_id))
