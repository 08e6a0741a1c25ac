"""A lease names one attempt at one task. It is signed, so reading it needs no row."""

import base64
import hmac
import struct
from dataclasses import dataclass
from uuid import UUID

from dispatch import lineage
from dispatch.models import Task
from reach_core import crypto
from reach_core.batching import shared_reads
from reach_core.errors import Conflict, Unauthenticated

PREFIX = "rl_"
_LAYOUT = struct.Struct("!16sIQQ")


class LeaseLost(Conflict):
    code = "lease_lost"

    def __init__(self) -> None:
        super().__init__("This attempt is over: the task has ended or has been given to another attempt.")


@dataclass(frozen=True, slots=True)
class Lease:
    task_id: UUID
    attempt: int
    tenant_id: int
    agent_id: int

    def token(self) -> str:
        claims = _LAYOUT.pack(self.task_id.bytes, self.attempt, self.tenant_id, self.agent_id)
        return PREFIX + base64.urlsafe_b64encode(claims + _mac(crypto.keys_for("lease")[0], claims)).decode()

    def holds(self, task: Task) -> bool:
        return task.attempt == self.attempt and task.state == Task.State.RUNNING

    def is_spare(self, task: Task) -> bool:
        """Whether using it now would make it the live lease. See `dispatch.spares`."""
        return bool(task.unconfirmed) and self.attempt == task.spare_attempt > task.attempt


def _mac(key: bytes, claims: bytes) -> bytes:
    return hmac.digest(key, claims, "sha256")[:24]


def read(token: str) -> Lease:
    try:
        raw = base64.urlsafe_b64decode(token.removeprefix(PREFIX))
    except ValueError:
        raw = b""
    claims, mac = raw[: _LAYOUT.size], raw[_LAYOUT.size :]
    if not any(hmac.compare_digest(mac, _mac(key, claims)) for key in crypto.keys_for("lease")):
        raise Unauthenticated("This lease is not valid.")
    task_id, *numbers = _LAYOUT.unpack(claims)
    return Lease(UUID(bytes=task_id), *numbers)


def _live_tasks(leases: list[Lease]) -> list[Task | Exception]:
    tasks = Task.objects.defer("input", "result", "checkpoint").in_bulk([lease.task_id for lease in leases])
    lineage.attach(tasks.values())
    return [
        task if (task := tasks.get(lease.task_id)) and (lease.holds(task) or lease.is_spare(task)) else LeaseLost()
        for lease in leases
    ]


live_task = shared_reads(_live_tasks).submit
