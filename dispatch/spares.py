"""Recover a claim whose reply never arrived, from an instance that does not list what it holds.

Such an instance looks the same as one that is at work in silence, so the task is never taken from it. Instead, after
a long time, one of its claims returns the task again with a spare lease. The lease that is used first is the live one.
"""

from datetime import timedelta
from typing import Any

from django.conf import settings

from dispatch.leases import Lease
from dispatch.ledger import Ledger
from dispatch.models import Task

_HEARTBEAT_TIMEOUTS = 5  # Long, because an instance that does hold the task may start on it a second time.


def weigh(ledger: Ledger, task: Task, asks: dict[str, Any]) -> bool:
    """What a later claim shows about an unconfirmed one. Returns whether it should get a spare lease."""
    assert task.unconfirmed and task.started_at
    if asks["connection"] and asks["connection"] == task.unconfirmed["connection"]:
        ledger.confirm(task)  # A client reads each reply before it uses the connection again.
        return False
    waited = ledger.now - task.started_at > timedelta(seconds=_HEARTBEAT_TIMEOUTS * settings.REACH_HEARTBEAT_TIMEOUT_S)
    counts_it = asks["max"] < task.unconfirmed["max"]
    return waited and not counts_it and task.spare_attempt <= task.attempt < task.max_attempts


def use(ledger: Ledger, leases: list[Lease]) -> list[None]:
    """These leases have been presented, so they did arrive."""
    tasks = ledger.load([lease.task_id for lease in leases], light=True)
    for lease in leases:
        if (task := tasks.get(lease.task_id)) and task.unconfirmed:
            if lease.is_spare(task):
                ledger.switch_to_spare(task)
            elif lease.holds(task):
                ledger.confirm(task)
    return [None] * len(leases)
