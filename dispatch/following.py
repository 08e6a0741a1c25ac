"""Read a task, wait for its end, or follow its events as they happen."""

import time
from collections import defaultdict
from collections.abc import AsyncGenerator
from uuid import UUID

from dispatch import sql, topics
from dispatch.intervening import no_such_task
from dispatch.models import Event, Task
from reach_core.batching import shared_reads
from reach_core.hints import Watch

PAGE = 1000
_KEEP_ALIVE_S = 10
_READ_PAGE = "(task_id = %s AND seq > %s AND seq <= %s)"


def _tasks(ids: list[UUID]) -> list[Task | Exception]:
    tasks = {task.id: task for task in sql.select(Task, *sql.one_of("id", set(ids)), without=("checkpoint",))}
    return [tasks.get(pk) or no_such_task(pk) for pk in ids]


def _positions(ids: list[UUID]) -> list[tuple[int, bool] | Exception]:
    where, params = sql.one_of("id", set(ids))
    found = sql.fetch(f"SELECT id, last_seq, finished_at IS NOT NULL FROM dispatch_task WHERE {where}", params)
    positions = {UUID(str(pk)): (last, bool(ended)) for pk, last, ended in found}
    return [positions.get(pk) or no_such_task(pk) for pk in ids]


def _events(ranges: list[tuple[UUID, int, int]]) -> list[list[Event]]:
    unique = set(ranges)
    params = [part for pk, after, upto in unique for part in (pk.hex, after, upto)]
    by_task: defaultdict[UUID, dict[int, Event]] = defaultdict(dict)
    for event in sql.select(Event, " OR ".join([_READ_PAGE] * len(unique)), params):
        by_task[event.task_id][event.seq] = event
    return [
        [by_task[pk][seq] for seq in range(after + 1, upto + 1) if seq in by_task[pk]] for pk, after, upto in ranges
    ]


_read_task = shared_reads(_tasks).submit
_read_position = shared_reads(_positions).submit
_read_events = shared_reads(_events, max_items=200).submit


async def task_of(tenant_id: int, task_id: UUID) -> Task:
    task = await _read_task(task_id)
    if task.tenant_id != tenant_id:
        raise no_such_task(task_id)
    return task


async def ended_within(task: Task, seconds: float) -> Task:
    """The task once it has ended, or as it is when the time is up."""
    if task.ended or not seconds:
        return task
    with Watch(topics.task(task.id), seconds=seconds) as looks:
        async for _ in looks:
            _, ended = await _read_position(task.id)
            if ended:
                break
    return await _read_task(task.id)


async def events_after(task_id: UUID, after: int, last: int, limit: int = PAGE) -> list[Event]:
    """`last` is the task's `last_seq`."""
    return await _read_events((task_id, after, min(last, after + limit))) if after < last else []


async def follow(task_id: UUID, after: int = 0) -> AsyncGenerator[list[Event], None]:
    """Yield the events after that number, in order, up to the final one. The caller has checked whose task it is.

    An empty list says that nothing has happened for a while. It also ends when this process is asked to stop.
    """
    spoke = time.monotonic()
    with Watch(topics.task(task_id)) as looks:
        async for _ in looks:
            last, ended = await _read_position(task_id)
            while events := await events_after(task_id, after, last):
                after, spoke = events[-1].seq, time.monotonic()
                yield events
            if ended:
                return
            if time.monotonic() - spoke >= _KEEP_ALIVE_S:
                spoke = time.monotonic()
                yield []
