from collections import Counter
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dispatch.routing.memory import smooth_pick
from registry.models import Agent, Tenant
from tests.dispatch.conftest import event_types, fresh


def online(engine, *agents):
    for agent in agents:
        assert engine.claim(agent, agent.name) == []


def work_off(engine, *agents):
    """Agents claim and complete in turn until nothing is left. Returns how many each did."""
    done = Counter()
    while rounds := [(agent, held) for agent in agents if (held := engine.claim(agent, agent.name))]:
        for agent, held in rounds:
            done[agent.name] += len(held)
            engine.complete(held)
    return done


@given(st.lists(st.integers(1, 30), min_size=1, max_size=6))
def test_a_full_cycle_of_smooth_picks_matches_the_weights(weights):
    credits = [0] * len(weights)
    assert Counter(smooth_pick(credits, weights) for _ in range(sum(weights))) == dict(enumerate(weights))


def test_an_80_20_route_splits_1000_tasks_800_200(engine):
    stable, canary = engine.agent("stable", max_concurrency=20), engine.agent("canary", max_concurrency=20)
    engine.route("weighted_round_robin", (stable, 80), (canary, 20))
    online(engine, stable, canary)
    engine.submit_many(1000)
    assert work_off(engine, stable, canary) == {"stable": 800, "canary": 200}


def test_a_full_canary_keeps_its_share_and_holds_up_no_other(engine):
    stable, canary = engine.agent("stable"), engine.agent("canary", max_concurrency=1)
    engine.route("weighted_round_robin", (stable, 80), (canary, 20))
    online(engine, stable, canary)
    engine.submit_many(50)
    assert work_off(engine, stable) == {"stable": 40}
    engine.wait(5, alive=["stable", "canary"])
    assert work_off(engine, stable, canary) == {"canary": 10}


def test_a_dead_targets_share_goes_to_the_others(engine):
    stable, canary = engine.agent("stable"), engine.agent("canary", max_concurrency=1)
    engine.route("weighted_round_robin", (stable, 80), (canary, 20))
    online(engine, stable, canary)
    engine.submit_many(20)
    assert work_off(engine, stable) == {"stable": 16}
    engine.wait(31, alive=["stable"])
    assert work_off(engine, stable) == {"stable": 4}


def test_round_robin_takes_agents_and_their_instances_in_turn(engine):
    a, b = engine.agent("a"), engine.agent("b")
    engine.route("round_robin", a, b)
    for agent, name in [(a, "a1"), (a, "a2"), (b, "b1")]:
        engine.claim(agent, name)
    assert [engine.submit().instance_name for _ in range(6)] == ["a1", "b1", "a2", "b1", "a1", "b1"]


def test_the_least_loaded_instance_gets_the_task(engine, agent):
    engine.submit_many(2)
    assert len(engine.claim(agent, "busy")) == 2
    engine.claim(agent, "idle")
    assert [engine.submit().instance_name for _ in range(3)] == ["idle", "idle", "busy"]


def test_a_higher_priority_agent_fills_first(engine):
    online(engine, engine.agent("plain"), engine.agent("best", priority=1, max_concurrency=2))
    assert [task.agent_name for task in engine.submit_many(3)] == ["best", "best", "plain"]


def test_a_session_stays_put_until_its_instance_dies(engine, agent):
    engine.route("sticky", agent)
    for name in "ab":
        engine.claim(agent, name)
    home = engine.submit(session_id="s").instance_name
    other = "b" if home == "a" else "a"
    engine.submit_many(30, session_id="s")
    assert engine.submit(session_id="t").instance_name == other  # It does not wait behind the full session.
    engine.complete(engine.claim(agent, other))
    order = []
    while held := engine.claim(agent, home):
        assert engine.claim(agent, other) == []
        order += [task.id for task in held]
        engine.complete(held)
    assert (len(order), order) == (31, sorted(order))

    task = engine.submit(session_id="s")
    engine.wait(20, alive=[other])
    assert engine.claim(agent, other) == []
    engine.wait(11, alive=[other])
    assert [held.id for held in engine.claim(agent, other)] == [task.id]
    engine.claim(agent, home)
    assert engine.submit(session_id="s").instance_name == other


def test_a_fallback_serves_when_targets_are_offline_or_on_a_spilling_route_full(engine):
    main, spare = engine.agent("main", max_concurrency=1), engine.agent("spare")
    route = engine.route("least_loaded", main, fallback=[spare])
    online(engine, spare)
    assert engine.submit().routing == {"route": "route", "strategy": "least_loaded", "reason": "fallback: least loaded"}
    online(engine, main)
    first, second = engine.submit_many(2)
    assert (first.agent_name, second.state) == ("main", "pending")
    route.when_full = "spill"
    route.save()
    engine.wait(0)
    assert fresh(second).agent_name == "spare"


def test_a_tenants_route_and_agent_are_its_own(engine, outsider):
    shared, own = engine.agent("shared"), engine.agent("own", tenant=engine.tenant)
    engine.route("least_loaded", shared, name="everyone")
    engine.route("least_loaded", own, tenant=engine.tenant)
    online(engine, shared, own)
    assert {task.agent_name for task in engine.submit_many(3)} == {"own"}
    assert {task.agent_name for task in engine.submit_many(3, tenant=outsider)} == {"shared"}
    engine.agent("secret", ["secret"], tenant=engine.tenant)
    assert engine.submit(tenant=outsider, skills=["secret"]).code == "no_agent"


def test_a_task_needs_all_of_its_skills_in_one_instance(engine):
    both = engine.agent("both", ["a", "b"])
    engine.agent("third", ["c"])
    assert engine.submit(skills=["a", "c"]).code == "no_agent"
    task = engine.submit(skills=["a", "b"])
    assert engine.claim(both, "narrow", skills=["a", "c"]) == []
    assert [held.id for held in engine.claim(both, "whole")] == [task.id]


def test_priority_comes_first_then_age(engine):
    agent = engine.agent(max_concurrency=1)
    for name in ["low", "normal", "high", "normal", "high", "low"]:
        engine.submit(priority=name)
    order = []
    while held := engine.claim(agent):
        order += held
        engine.complete(held)
    assert [task.priority for task in order] == ["high", "high", "normal", "normal", "low", "low"]
    assert all(order[n].id < order[n + 1].id for n in (0, 2, 4))


def test_tenants_take_turns_whatever_their_priority(engine, outsider):
    agent = engine.agent(max_concurrency=1)
    engine.submit_many(20, priority="high")
    engine.submit_many(3, tenant=outsider, priority="low")
    order = []
    for _ in range(6):
        engine.wait(0.001)
        order += (held := engine.claim(agent))
        engine.complete(held)
    assert Counter(task.tenant for task in order) == {"acme": 3, "globex": 3}


def test_tasks_that_cannot_be_placed_block_nothing(engine, agent):
    engine.agent("absent", ["other"])
    engine.submit_many(1200, skills=["other"], priority="high")
    task = engine.submit(priority="low")
    assert [held.id for held in engine.claim(agent)] == [task.id]


def test_slots_and_quotas_bound_what_is_held(engine):
    a, b = engine.agent("a"), engine.agent("b")
    limited = Tenant.objects.create(name="limited", max_running_tasks=3, max_slots_per_agent=2)
    engine.submit_many(10, tenant=limited)
    assert (len(engine.claim(a)), len(engine.claim(a, "two")), len(engine.claim(b))) == (2, 0, 1)
    engine.submit_many(30)
    assert (len(engine.claim(a, "greedy", slots=50)), len(engine.claim(a, "modest", slots=2))) == (5, 2)


def test_a_draining_agent_finishes_and_gets_no_more(engine, agent):
    first = engine.submit()
    held = engine.claim(agent)
    agent.state = Agent.State.DRAINING
    agent.save()
    engine.submit()
    engine.complete(held)
    assert (fresh(first).state, engine.claim(agent)) == ("succeeded", [])


def test_a_task_that_is_not_collected_goes_elsewhere_without_using_an_attempt(engine, agent):
    engine.claim(agent, "quiet")
    task = engine.submit()
    assert engine.claim(agent, "eager") == []
    engine.wait(1.5)
    assert [(held.id, held.attempt) for held in engine.claim(agent, "eager")] == [(task.id, 1)]
    assert event_types(task) == ["created", "dispatched", "dispatched", "started"]


@pytest.mark.parametrize("backlog", [2, 20])
def test_priority_holds_for_an_instance_that_takes_one_task_at_a_time(engine, agent, backlog):
    engine.claim(agent, most=1)
    submitted = []
    for priority in ["low"] * backlog + ["normal", "high", "high"]:
        engine.now += timedelta(milliseconds=10)
        submitted.append(engine.submit(priority=priority).id)
    taken = []
    while held := engine.claim(agent, most=1):
        taken.append(held[0].id)
        engine.complete(held)
    assert taken == [*submitted[-2:], submitted[-3], *submitted[:-3]]
