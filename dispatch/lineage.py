"""The tasks above a sub-task, whose token budgets it draws on as well as its own."""

from collections.abc import Collection, Iterator, Mapping
from uuid import UUID

from dispatch import sql
from dispatch.models import Task


def attach(tasks: Collection[Task]) -> None:
    """Read the tasks above these, a level at a time, so that `Task.tokens_left` needs no query."""
    while tasks := [task for task in tasks if task.parent_id]:
        parents = Task.objects.only("parent", "token_budget", "tokens_used").in_bulk({t.parent_id for t in tasks})
        for task in tasks:
            task.above = parents.get(task.parent_id)
        tasks = parents.values()


def with_those_above(ids: Collection[UUID]) -> set[UUID]:
    found = set(ids)
    while ids:
        where, params = sql.one_of("id", ids)
        parents = sql.fetch(f"SELECT parent_id FROM dispatch_task WHERE {where} AND depth > 0", params)
        ids = {UUID(str(pk)) for (pk,) in parents} - found
        found |= ids
    return found


def upwards(task: Task, tasks: Mapping[UUID, Task]) -> Iterator[Task]:
    """The task, and then those of `tasks` that are above it."""
    yield task
    if task.parent_id and task.parent_id in tasks:
        yield from upwards(tasks[task.parent_id], tasks)
