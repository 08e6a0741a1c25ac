"""One pass of routing. Tenants take turns. Within a tenant, sub-tasks go first, then priority, then age."""

import itertools
import math
from collections import Counter, defaultdict

from dispatch import sql
from dispatch.ledger import Ledger
from dispatch.models import Lane, Task
from dispatch.routing.memory import Rotations, Sessions
from dispatch.routing.slots import Slots
from dispatch.routing.strategies import Chooser, Place, Wait
from registry.models import Agent

RANK = {priority: rank for rank, priority in enumerate(Task.Priority.values)}
COLLECT_WITHIN_S = 1.0  # After that, a task that its instance has not claimed is routed again.

_ROUNDS = 5
_TASKS_PER_ROUND = 1000
_TENANTS_PER_ROUND = 100
_LANES_PER_TENANT = 20
_LANES_PER_QUERY = 200
# With `lane = %s`, PostgreSQL may take the order from the primary key and walk past every finished task.
_HEAD = (
    "SELECT id FROM (SELECT id FROM dispatch_task WHERE lane BETWEEN {0} AND {0} ORDER BY lane, id LIMIT {1}) AS head"
)


def route(ledger: Ledger) -> bool:
    """Give pending tasks to instances with room. Returns whether another pass has more to do."""
    if not any(lane.pending > 0 for lane in ledger.lanes.by_id.values()):
        return False
    ledger.flush(new=False)
    return _Pass(ledger).run()


class _Pass:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._slots = Slots(ledger)
        self._rotations = Rotations()
        self._sessions = Sessions(ledger.now)
        turns = [lane.turn for lane in ledger.lanes.by_id.values()] + [i.turn for i in ledger.roster.online]
        self._turns = itertools.count(max(turns) + 1)
        self._closed: set[int] = set()  # Room only shrinks during a pass.

    def run(self) -> bool:
        for number in range(_ROUNDS + 1):
            tenants, room = self._open_lanes()
            if not tenants or number == _ROUNDS:
                break
            # A later round means that tasks stepped aside without using the room, so it reads further ahead.
            wanted = min(_TASKS_PER_ROUND, room * 4**number)
            tenants = tenants[: min(wanted, _TENANTS_PER_ROUND)]
            queues = self._heads(tenants, math.ceil(wanted / len(tenants)))
            for turn in itertools.zip_longest(*queues):
                for task, chooser in filter(None, turn):
                    self._place(task, chooser)
        self._rotations.save()
        self._sessions.save()
        return bool(tenants)

    def _open_lanes(self) -> tuple[list[list[Chooser]], int]:
        """Each tenant's foremost lanes that have somewhere to go, in the tenants' order, and the room for them."""
        by_tenant: defaultdict[int, list[Chooser]] = defaultdict(list)
        room: dict[int, int] = {}
        for lane in self._ledger.lanes.by_id.values():
            if lane.pending <= 0 or lane.id in self._closed:
                continue
            chooser = Chooser(lane, self._slots, self._rotations, self._sessions)
            if free := chooser.free():
                by_tenant[lane.tenant_id].append(chooser)
                room |= {i.pk: self._slots.room(i, lane.depth) for i in free if i.pk not in room}
            else:
                self._closed.add(lane.id)
        tenants = []
        for choosers in sorted(by_tenant.values(), key=lambda own: max(chooser.lane.turn for chooser in own)):
            first = min(rank(chooser.lane) for chooser in choosers)
            foremost = [chooser for chooser in choosers if rank(chooser.lane) == first]
            foremost.sort(key=lambda chooser: (chooser.lane.for_instance is None, chooser.lane.turn))
            tenants.append(foremost[:_LANES_PER_TENANT])
        return tenants, sum(room.values())

    def _heads(self, tenants: list[list[Chooser]], share: int) -> list[list[tuple[Task, Chooser]]]:
        """Each tenant's oldest tasks in these lanes."""
        choosers = {chooser.lane.id: chooser for own in tenants for chooser in own}
        self._ledger.flush(new=False)
        tasks = [task for task in self._ledger.unwritten if task.lane in choosers]
        new = Counter(task.lane for task in tasks)
        lane_ids = [pk for pk, chooser in choosers.items() if chooser.lane.pending > new[pk]]
        for start in range(0, len(lane_ids), _LANES_PER_QUERY):
            heads = " UNION ALL ".join(_HEAD.format(pk, share) for pk in lane_ids[start : start + _LANES_PER_QUERY])
            tasks += self._ledger.select(f"id IN ({heads})" if sql.on_sqlite() else f"id = ANY(ARRAY({heads}))")
        found = Counter(task.lane for task in tasks)
        for pk, chooser in choosers.items():
            if found[pk] < share:  # That is the whole lane, even if someone has deleted rows by hand.
                self._ledger.lanes.resize(chooser.lane, found[pk] - chooser.lane.pending)
        queues: dict[int, list[tuple[Task, Chooser]]] = {own[0].lane.tenant_id: [] for own in tenants}
        for task in sorted(tasks, key=lambda task: task.id.int):
            if task.lane is not None and len(queues[task.tenant_id]) < share:
                queues[task.tenant_id].append((task, choosers[task.lane]))
        keys = (chooser.session_key(task) for queue in queues.values() for task, chooser in queue)
        self._sessions.load([key for key in keys if key is not None])
        return list(queues.values())

    def _place(self, task: Task, chooser: Chooser) -> None:
        ledger, lane = self._ledger, chooser.lane
        if lane.id in self._closed or ledger.end_if_overdue(task):
            return
        match chooser.choose(task):
            case None:
                self._closed.add(lane.id)
            case Wait(for_agent, for_instance):
                ledger.queue(task, for_agent, for_instance)
            case Place(agent, instance, why):
                self._slots.take(instance, lane)
                lane.turn = instance.turn = next(self._turns)
                ledger.roster.changed(instance)
                pulls = agent.transport == Agent.Transport.PULL
                ledger.dispatch(task, instance, agent.name, why, COLLECT_WITHIN_S if pulls else None)


def rank(waiting: Lane | Task) -> tuple[int, int]:
    return -waiting.depth, RANK[waiting.priority]
