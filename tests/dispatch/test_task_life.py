import asyncio
import logging

import pytest

from dispatch import actions, budgets, expiring, leases, polling, pulse, steps
from dispatch.claiming import Claim, ClaimRequest
from dispatch.leases import LeaseLost
from dispatch.models import Instance, Pulse
from dispatch.reporting import Checkpoint, Complete, Fail, Output, Progress
from dispatch.signals import handing_over
from reach_core import db, runtime
from tests.dispatch.conftest import event_types, fresh
from tests.support.waiting import eventually


def running(engine, agent, **fields):
    task = engine.submit(**fields)
    (held,) = engine.claim(agent)
    return task, held


def listed(*held):
    return [{"id": str(task.id), "attempt": task.attempt} for task in held]


def test_a_live_agents_task_is_left_alone(engine, agent):
    task, held = running(engine, agent)
    engine.wait(86400, alive=["one"])
    for _ in range(3):
        engine.wait(20)
        engine.report(held, Progress(message="still here"))
    assert (fresh(task).state, fresh(task).attempt) == ("running", 1)


def test_a_dead_agents_task_is_retried_then_fails_with_its_last_progress(engine, agent):
    task = engine.submit()
    for attempt in (1, 2, 3):
        (held,) = engine.claim(agent)
        engine.report(held, Progress(message=f"step {attempt}"))
        engine.wait(31)
    task = fresh(task)
    assert (task.state, task.error["code"]) == ("failed", "agent_lost")
    assert "step 3" in task.error["message"]
    assert [attempt.outcome for attempt in task.attempts.order_by("number")] == ["requeued", "requeued", "failed"]


def test_an_earlier_attempt_is_refused(engine, agent):
    task, old = running(engine, agent)
    engine.wait(31)
    (new,) = engine.claim(agent, "two")
    for message in (Complete(result="old"), Output(text="old"), Fail()):
        assert isinstance(engine.report(old, message), LeaseLost)
    assert isinstance(engine.submit(under=old), LeaseLost)
    with pytest.raises(LeaseLost):
        budgets.win_back(leases.read(old.lease), 0)
    for _ in range(2):  # The second time stands for a reply that was lost.
        assert engine.heartbeat(agent, running=listed(old)) == [{**listed(old)[0], "reason": "lease_lost"}]
    engine.report(new, Complete(result="new"))
    assert fresh(task).result == "new"
    assert engine.heartbeat(agent, "two", running=listed(new)) == []


def test_after_an_outage_agents_get_time_to_report(engine, agent):
    task, held = running(engine, agent)
    engine.report(held, Output(text="a"))
    Pulse.objects.update(until=engine.now)
    engine.wait(200)  # A worker sweeps while no web process is up.
    for _ in range(5):
        db.committed(pulse.beat)
        engine.wait(5)
    assert fresh(task).state == "running"
    for _ in range(2):
        db.committed(pulse.beat)
        engine.wait(5)
    assert fresh(task).state == "pending"


def test_a_retry_waits_out_its_backoff_and_a_cancel_meanwhile_is_final(engine, agent):
    task, held = running(engine, agent)
    engine.report(held, Fail(error="busy", retry=True))
    assert engine.claim(agent) == []
    engine.wait(1)
    (held,) = engine.claim(agent)
    engine.report(held, Fail(error="busy", retry=True))
    actions.cancel([task.id])
    engine.wait(10)
    assert (engine.claim(agent), fresh(task).state, fresh(task).attempt) == ([], "cancelled", 2)


def test_a_silent_stream_starts_over(engine, agent):
    task, held = running(engine, agent)
    engine.report(held, Output(text="a"))
    engine.wait(119, alive=["one"])
    engine.report(held, Progress(message="thinking"))
    engine.wait(119, alive=["one"])
    assert fresh(task).state == "running"
    engine.wait(2, alive=["one"])
    assert event_types(task)[-1] == "requeued"
    engine.claim(agent)
    engine.wait(500, alive=["one"])
    assert (fresh(task).state, fresh(task).attempt) == ("running", 2)


def test_a_deadline_ends_waiting_and_running_tasks(engine):
    agent = engine.agent(max_concurrency=1)
    tasks = engine.submit_many(2, deadline_s=10)
    (held,) = engine.claim(agent)
    engine.wait(10)
    assert [fresh(task).error["code"] for task in tasks] == ["deadline_exceeded"] * 2
    assert [stop["id"] for stop in engine.heartbeat(agent)] == [str(held.id)]


def test_a_heartbeat_uncovers_a_claim_whose_reply_was_lost(engine, agent):
    kept, lost = engine.submit_many(2)
    held, _ = engine.claim(agent)
    engine.heartbeat(agent, running=listed(held))
    assert fresh(lost).state == "running"  # The reply may still be on its way.
    engine.wait(11)
    engine.heartbeat(agent, running=listed(held))
    assert [(again.id, again.attempt) for again in engine.claim(agent)] == [(lost.id, 2)]
    assert fresh(kept).attempt == 1


def test_a_claim_whose_client_left_gives_its_task_back(engine, agent):
    task = engine.submit(max_attempts=1)

    async def leave_early():
        waiting = asyncio.ensure_future(polling.delivered(steps.claim(Claim(agent, ClaimRequest(instance="one")))))
        await asyncio.sleep(0)
        waiting.cancel()

    runtime.run(leave_early())
    eventually(lambda: "requeued" in event_types(task))
    assert [held.id for held in engine.claim(agent)] == [task.id]


def test_an_instance_that_leaves_hands_its_tasks_back(engine, agent):
    task, only_once = engine.submit(), engine.submit(max_attempts=1)
    engine.claim(agent)
    engine.heartbeat(agent, drain=True)
    assert engine.submit().state == "pending"
    engine.heartbeat(agent, leave=True)
    assert (fresh(task).state, fresh(task).max_attempts, fresh(only_once).state) == ("pending", 4, "failed")


def test_a_forgotten_instance_registers_again(engine, agent):
    engine.claim(agent)
    engine.wait(4000)
    expiring.tidy()
    assert not Instance.objects.exists()
    assert running(engine, agent)[1].attempt == 1


def test_a_deleted_agents_task_goes_to_another(engine, agent):
    task, _ = running(engine, agent)
    agent.delete()
    expiring.tidy()
    assert [held.id for held in engine.claim(engine.agent("heir"))] == [task.id]


def test_waiting_parents_lend_their_slots_until_the_depth_limit(engine):
    agent = engine.agent(max_concurrency=1)
    engine.tenant.max_running_tasks = 1
    engine.tenant.save()
    root, next_root = engine.submit_many(2, token_budget=900, deadline_s=60)
    chain = engine.claim(agent)
    for depth in range(1, 6):
        child = engine.submit(under=chain[-1])
        assert (child.depth, child.trace_id, child.token_budget) == (depth, root.trace_id, 900)
        assert child.deadline == root.deadline
        chain += engine.claim(agent)
        assert chain[-1].id == child.id
    assert engine.submit(under=chain[-1]).code == "depth_exceeded"
    while chain:
        assert engine.claim(agent) == []
        engine.complete([chain.pop()])
    assert [held.id for held in engine.claim(agent)] == [next_root.id]


def test_cancel_takes_every_descendant(engine, agent):
    root, held = running(engine, agent)
    child, child_held = running(engine, agent, under=held)
    grandchild, grandchild_held = running(engine, agent, under=child_held)
    leaf = engine.submit(under=grandchild_held)
    engine.complete([child_held])
    actions.cancel([root.id])
    states = [fresh(task).state for task in (root, child, grandchild, leaf)]
    assert states == ["cancelled", "succeeded", "cancelled", "cancelled"]


def test_a_later_attempt_finds_its_subtask_by_key(engine, agent):
    engine.agent("helper", ["help"])
    _, first = running(engine, agent)
    child = engine.submit(under=first, skills=["help"], idempotency_key="step-1")
    engine.wait(31)
    (second,) = engine.claim(agent)
    assert engine.submit(under=second, skills=["help"], idempotency_key="step-1").id == child.id


def test_the_budget_tightens_and_a_checkpoint_wins_it_back(engine, agent):
    task, held = running(engine, agent)
    lease, allowances = leases.read(held.lease), []
    while allowance := budgets.allowance(fresh(task)):
        allowances.append(allowance)
        runtime.run(budgets.spend(lease, allowance))
    assert (sum(allowances), allowances) == (48_000, sorted(allowances, reverse=True))
    assert budgets.win_back(lease, 2000).tokens_used == 2000
    assert 0 < engine.report(held, Checkpoint(checkpoint={"done": ["search"]})).tokens_used < 20
    runtime.run(budgets.spend(lease, 5000))
    engine.wait(31)

    def add_writes(handovers, **unused):
        handovers[0][1]["writes"] = ["a write"]

    handing_over.connect(add_writes)
    (second,) = engine.claim(agent)
    handing_over.disconnect(add_writes)
    assert (second.checkpoint, second.writes) == ({"done": ["search"]}, ["a write"])
    assert second.tokens_used < 20


def test_a_finished_task_logs_one_line(engine, agent, caplog):
    task = engine.submit()
    engine.wait(2)
    (held,) = engine.claim(agent)
    runtime.run(budgets.spend(leases.read(held.lease), 7, "order.search"))
    engine.wait(3)
    with caplog.at_level(logging.INFO, "dispatch.tasks"):
        engine.complete([held])
    (line,) = [record.fields for record in caplog.records if record.name == "dispatch.tasks"]
    expected = {"trace_id": task.trace_id, "entry": "api", "agent": "worker", "strategy": "least_loaded"}
    assert line.items() >= (expected | {"queued_ms": 2000, "running_ms": 3000}).items()
    assert line["tools"] == ["order.search"]


def test_subtasks_share_the_budget_of_every_task_above(engine, agent):
    root, root_held = running(engine, agent, token_budget=10_000)
    _, child = running(engine, agent, under=root_held)
    engine.submit_many(3, under=child)
    leaves = engine.claim(agent)
    spent = 0
    for lease in [leases.read(leaf.lease) for leaf in leaves] * 10:
        allowance = budgets.allowance(runtime.run(_live(lease)))
        runtime.run(budgets.spend(lease, allowance))
        spent += allowance
    assert (spent, fresh(root).tokens_used, fresh(child).tokens_used) == (10_000,) * 3
    first, second, third = (fresh(leaf).tokens_used for leaf in leaves)
    assert budgets.win_back(leases.read(leaves[0].lease), 100).tokens_left == first - 100
    engine.report(leaves[1], Checkpoint(checkpoint=None))
    assert (fresh(root).tokens_used, second > 0) == (third + 100, True)


async def _live(lease):
    return await leases.live_task(lease)


def test_a_retried_task_that_may_run_only_once_still_runs_only_once(engine, agent):
    task, held = running(engine, agent, max_attempts=1)
    engine.report(held, Fail())
    assert actions.retry([task.id])[0].max_attempts == 1
