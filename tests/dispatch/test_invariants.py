from collections import Counter

from django.db import connection
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from dispatch import actions, expiring, leases, pulse, reporting, steps
from dispatch.leases import LeaseLost
from dispatch.models import Attempt, Event, Instance, Lane, Pulse, Rotation, Session, Task
from dispatch.reporting import Complete, Fail, Output, Progress
from reach_core import db, redis
from registry import cache

SLOTS, QUOTA = 2, 3
MESSAGES = [Complete(), Fail(), Fail(retry=True), Progress(message="p"), Output(text="o")]
INSTANCES = st.sampled_from(["a1", "a2", "b1"])
PICK = st.integers(0, 7)


def test_no_order_of_steps_breaks_the_invariants(engine, outsider):
    agents = {name: engine.agent(name, max_concurrency=SLOTS) for name in "ab"}
    route = engine.route("least_loaded", (agents["a"], 2), agents["b"])
    engine.tenant.max_running_tasks = QUOTA
    engine.tenant.save()

    class Dispatch(RuleBasedStateMachine):
        @initialize(strategy=st.sampled_from(["least_loaded", "weighted_round_robin", "sticky"]), spill=st.booleans())
        def start(self, strategy, spill):
            with connection.cursor() as cursor:
                for model in (Event, Attempt, Task, Lane, Session, Rotation, Instance):
                    cursor.execute(f"DELETE FROM {model._meta.db_table}")
            route.strategy, route.when_full = strategy, "spill" if spill else "queue"
            route.save()
            engine.stay_up()
            self.ids, self.held, self.final = [], [], {}
            self.submit(3, False, None, None)
            self.claim("a1", 2)

        def recent(self, pick):
            return self.held[-1 - pick % len(self.held)]

        @rule(
            count=st.integers(1, 3),
            other=st.booleans(),
            session=st.sampled_from([None, "s", "t"]),
            deadline=st.sampled_from([None, 20]),
        )
        def submit(self, count, other, session, deadline):
            tasks = engine.submit_many(count, other and outsider, session_id=session, deadline_s=deadline)
            self.ids += [task.id for task in tasks]

        @precondition(lambda self: self.held)
        @rule(pick=PICK)
        def submit_subtask(self, pick):
            parent = self.recent(pick)
            task = engine.submit(under=parent, tenant=outsider if parent.tenant == outsider.name else None)
            self.ids += [task.id] if isinstance(task, Task) else []

        @rule(name=INSTANCES, most=st.integers(1, 3))
        def claim(self, name, most):
            self.held += engine.claim(agents[name[0]], name, most)

        @precondition(lambda self: self.held)
        @rule(picks=st.lists(st.tuples(PICK, st.sampled_from(MESSAGES)), min_size=1, max_size=3))
        def report(self, picks):
            batch = [(leases.read(self.recent(pick).lease), message) for pick, message in picks]
            before = Task.objects.in_bulk()
            (receipts,) = steps.run_now(reporting.report, [batch])
            assert not (batch[0][0].holds(before[batch[0][0].task_id]) and isinstance(receipts[0], LeaseLost))
            live = {lease.task_id for lease, _ in batch if lease.holds(before[lease.task_id])}
            if not live:
                assert not Task.objects.filter(finished_at=engine.now).exclude(pk__in=self.final).exists()

        @rule(pick=PICK)
        def cancel(self, pick):
            assert actions.cancel([self.ids[-1 - pick % len(self.ids)]])[0].ended

        @rule(name=INSTANCES, fields=st.sampled_from([{}, {"running": []}, {"drain": True}, {"leave": True}]))
        def heartbeat(self, name, fields):
            engine.heartbeat(agents[name[0]], name, **fields)

        @rule(seconds=st.sampled_from([1.5, 11, 31, 121]), alive=st.sets(INSTANCES))
        def expire(self, seconds, alive):
            engine.wait(seconds, alive)
            expiring.tidy()

        @rule()
        def restart(self):
            attempts = Attempt.objects.exclude(outcome="cancelled").filter(task__deadline=None)
            before = attempts.count()
            redis.sync_client().flushall()
            cache.clear()
            Pulse.objects.update(until=engine.now)
            engine.wait(60)
            db.committed(pulse.beat)
            engine.wait(1)
            assert attempts.count() == before
            engine.stay_up()

        @invariant()
        def all_is_well(self):
            tasks = Task.objects.in_bulk()
            assert sorted(tasks) == sorted(self.ids)
            assert len({(held.id, held.attempt) for held in self.held}) == len(self.held)
            live = Counter(held.id for held in self.held if leases.read(held.lease).holds(tasks[held.id]))
            assert live == {pk: 1 for pk, task in tasks.items() if task.state == "running"}
            events = {pk: [] for pk in tasks}
            for pk, seq, kind in Event.objects.order_by("seq").values_list("task", "seq", "type"):
                events[pk].append(kind)
                assert seq == len(events[pk])
            for pk, task in tasks.items():
                assert task.last_seq == len(events[pk])
                assert [kind for kind in events[pk] if kind in Event.FINAL] == (events[pk][-1:] if task.ended else [])
                assert task.open_subtasks == sum(t.parent_id == pk and not t.ended for t in tasks.values())
                assert (task.instance_id is not None) == (task.state in ("dispatched", "running"))
                assert task.state != "pending" or task.lane or task.due_at
                if task.ended or pk in self.final:
                    assert self.final.setdefault(pk, (task.state, task.last_seq)) == (task.state, task.last_seq)
            lanes = Counter(task.lane for task in tasks.values() if task.lane)
            assert lanes == dict(Lane.objects.exclude(pending=0).values_list("id", "pending"))
            held = [task for task in tasks.values() if task.instance_id]
            assert max(Counter((task.instance_id, task.depth) for task in held).values(), default=0) <= SLOTS
            own = Counter(task.depth for task in held if task.tenant_id == engine.tenant.pk)
            assert max(own.values(), default=0) <= QUOTA

        def teardown(self):
            """Nothing is stranded: with agents at work, every task ends."""
            for _ in range(40):
                if not Task.objects.exclude(state__in=Task.FINAL).exists():
                    return
                engine.wait(31)
                while held := engine.claim(agents["a"], "last"):
                    engine.complete(held)
            raise AssertionError("a task never ended")

    run_state_machine_as_test(Dispatch, settings=settings(max_examples=15, stateful_step_count=25))
