"""A task's token budget: how much of its agent's context tool replies may fill.

What a sub-task uses or wins back also counts for every task above it, so fanning out multiplies nothing.
"""

from uuid import UUID

from dispatch import lineage
from dispatch.leases import Lease, LeaseLost
from dispatch.models import Task
from reach_core import db, rows
from reach_core.batching import shared_commits

_SHARE = 4  # One reply may use a quarter of what is left,
_FLOOR = 250  # but is not cut below a size that still says something.
_MAX_TOOL_NAMES = 50


def allowance(task: Task) -> int:
    """The most tokens that the next tool reply may use. 0 means that the budget is spent."""
    left = task.tokens_left
    return min(left, max(_FLOOR, left // _SHARE))


async def spend(lease: Lease, tokens: int, tool: str = "") -> None:
    """Count a reply, and name its tool for the task's log line. An attempt that is over spends nothing."""
    await _spending.submit((lease, tokens, tool))


def win_back(lease: Lease, tokens: int) -> Task:
    """The agent's context is now only `tokens` long. Returns the task with its new count."""
    return db.committed(_win_back, lease, tokens)


def _win_back(lease: Lease, tokens: int) -> Task:
    tasks = _locked([lease])
    task = tasks.get(lease.task_id)
    if task is None or not lease.holds(task):
        raise LeaseLost
    won = max(0, task.tokens_used - tokens)
    for payer in lineage.upwards(task, tasks):
        payer.tokens_used = max(0, payer.tokens_used - won)
    rows.update(list(tasks.values()), ["tokens_used"])
    lineage.attach([task])
    return task


def _locked(leases: list[Lease]) -> dict[UUID, Task]:
    """The leases' tasks and those above them."""
    tasks = Task.objects.filter(pk__in=lineage.with_those_above({lease.task_id for lease in leases})).order_by("pk")
    tasks = tasks.only("state", "attempt", "parent", "token_budget", "tokens_used", "tools")
    return {task.pk: task for task in tasks.select_for_update(no_key=True)}


def _spend(replies: list[tuple[Lease, int, str]]) -> list[None]:
    tasks = _locked([lease for lease, _, _ in replies])
    for lease, tokens, tool in replies:
        if (task := tasks.get(lease.task_id)) and lease.holds(task):
            for payer in lineage.upwards(task, tasks):
                payer.tokens_used += tokens
            names = task.tools or []
            if tool and tool not in names and len(names) < _MAX_TOOL_NAMES:
                task.tools = [*names, tool]
    rows.update(list(tasks.values()), ["tokens_used", "tools"])
    return [None] * len(replies)


_spending = shared_commits(_spend)
