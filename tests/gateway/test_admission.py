import asyncio
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from types import SimpleNamespace

import pytest

from gateway import admission, breaker, reply_cache, spending
from gateway.outcomes import CallFailed
from reach_core import redis, runtime
from registry.models import Agent, Tool, ToolLimit
from tests.gateway.calling import call
from tests.support.waiting import eventually


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=time.time())
    for module in (admission, reply_cache):
        monkeypatch.setattr(module, "time", SimpleNamespace(time=lambda: clock.now))
    return clock


@pytest.fixture
def play(db, clock):
    """Run calls through admission with the given outcome, and count the verdicts."""
    tool = Tool.objects.create(name="t", endpoint="http://127.0.0.1/")

    async def one(tenant, failed, ms):
        try:
            probe = await admission.admit(tool, tenant, None)
        except CallFailed as refusal:
            return refusal.error["code"]
        how = SimpleNamespace(tries=1, errors=int(failed), failed=failed, slowest_ms=ms)
        await admission.report(tool, tenant, how, probe=probe)
        return "sent"

    return lambda tenant, count=1, failed=False, ms=1: Counter(
        runtime.run(one(tenant, failed, ms)) for _ in range(count)
    )


def test_breaker_opens_and_closes_after_a_probe(play, tenant, clock):
    assert play(tenant, 30, failed=True) == {"sent": 5, "circuit_open": 25}
    clock.now += 6
    assert play(tenant, 3, failed=True) == {"sent": 1, "circuit_open": 2}
    clock.now += 6
    assert play(tenant) == {"circuit_open": 1}
    clock.now += 6
    assert play(tenant, 3) == {"sent": 3}
    assert breaker.open_breakers() == []


def test_breaker_opens_for_all_only_when_two_tenants_fail(play, tenant, outsider):
    play(tenant, 30, failed=True)
    assert [found.tenant_id for found in breaker.open_breakers()] == [tenant.pk]
    assert play(outsider, 3, failed=True) == {"sent": 1, "circuit_open": 2}
    breaker.reset(Tool.objects.get().pk)
    assert play(tenant) == play(outsider) == {"sent": 1}


def test_slow_p99_opens_the_breaker_given_enough_samples(play, tenant, outsider):
    assert play(tenant, 25, ms=10_001) == {"sent": 20, "circuit_open": 5}
    assert breaker.open_breakers()[0].reason == "slow"
    assert play(outsider, 5) == {"sent": 5}


def test_errors_halve_the_traffic_which_then_recovers(play, tenant, outsider, clock):
    for _ in range(5):
        play(tenant, 4)
        play(tenant, failed=True)
    clock.now += 5.1
    assert play(tenant, 40) == {"sent": 20, "throttled": 20}
    assert play(outsider, 10) == {"sent": 10}
    clock.now += 5.1
    assert play(tenant, 40) == {"sent": 25, "throttled": 15}
    clock.now += 16
    assert play(tenant, 10) == {"sent": 10}


def test_rate_limit_holds_over_any_minute(play, tenant, clock):
    tenant.tool_calls_per_minute = 5
    assert play(tenant, 2) == {"sent": 2}
    clock.now += 59
    assert play(tenant, 5) == {"sent": 3, "rate_limited": 2}
    clock.now += 2
    assert play(tenant, 5) == {"sent": 2, "rate_limited": 3}


def in_parallel(client, count):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda _: call(client), range(count)))


@pytest.mark.parametrize("limit", ["tool rate", "tenant rate", "share rate", "tenant cost", "share cost"])
def test_exactly_five_of_twenty_pass_a_limit_of_five(api, caller, tenant, make_tool, upstream, limit):
    def five(name):
        return 5 if limit == name else None

    tool = make_tool({}, cost=1, calls_per_minute=five("tool rate"))
    tenant.tool_calls_per_minute, tenant.cost_per_month = five("tenant rate"), five("tenant cost")
    tenant.save()
    ToolLimit.objects.create(
        tenant=tenant, tool=tool, calls_per_minute=five("share rate"), cost_per_month=five("share cost")
    )
    refused = [reply for reply in in_parallel(api(caller), 20) if reply.status_code == 429]
    assert (len(upstream.seen), len(refused)) == (5, 15)
    assert all(int(reply.headers["Retry-After"]) > 0 for reply in refused)
    eventually(lambda: spending.spent_this_month().get((tenant.pk, None)) == 5)


def test_spent_quota_outlasts_redis(api, caller, tenant, make_tool):
    make_tool({}, cost=Decimal("0.1"))
    tenant.cost_per_month = Decimal("0.3")
    tenant.save()
    assert [call(api(caller)).status_code for _ in range(3)] == [200] * 3
    redis.sync_client().flushall()
    redis.sync_client().script_flush()
    assert call(api(caller)).json()["status"] == "quota_exceeded"


def test_what_was_paid_ahead_and_not_used_comes_back(tenant, make_tool):
    tool, tenant.cost_per_month = make_tool({}, cost=1), Decimal(10**6)

    async def reserve():
        for _ in range(10):
            await asyncio.gather(*(spending.reserve(tool, tenant, None) for _ in range(7)))
        await runtime.settle()

    runtime.run(reserve())
    assert spending.spent_this_month() == {(tenant.pk, None): 70, (tenant.pk, tool.pk): 70}


def test_paying_ahead_neither_overruns_a_quota_nor_leaves_any_of_it_unused(tenant, make_tool):
    tool, tenant.cost_per_month = make_tool({}, cost=1), Decimal(3000)

    async def admitted():
        count = 0
        for _ in range(64):
            calls = (spending.reserve(tool, tenant, None) for _ in range(50))
            count += sum(
                isinstance(got, spending.Charge) for got in await asyncio.gather(*calls, return_exceptions=True)
            )
        await runtime.settle()
        return count

    assert runtime.run(admitted()) == 3000 == spending.spent_this_month()[tenant.pk, None]


def test_bad_credentials_and_arguments_do_not_open_the_breaker(api, caller, make_tool, upstream):
    make_tool({}, status=401)
    client = api(caller)
    assert {call(client).json()["status"] for _ in range(8)} == {"upstream_error"}


def test_full_tool_refuses_while_its_neighbour_answers(api, caller, make_tool, upstream):
    release = threading.Event()

    async def hang(request):
        await asyncio.to_thread(release.wait, 30)
        return {}

    make_tool(hang, max_concurrency=2)
    make_tool({}, "healthy")
    client = api(caller)
    with ThreadPoolExecutor() as pool:
        hung = pool.submit(in_parallel, client, 2)
        eventually(lambda: len(upstream.seen) == 2)
        assert call(client).json()["error"]["code"] == "tool_busy"
        assert call(client, name="healthy").status_code == 200
        release.set()
    assert [reply.status_code for reply in hung.result()] == [200, 200]


def test_cache_is_per_tenant_and_serves_stale_while_the_breaker_is_open(
    api, caller, outsider, make_tool, upstream, clock
):
    make_tool({"n": 1}, cache_seconds=60, breaker_failures=1)
    client = api(caller)
    call(client)
    upstream.on("/t", {"n": 2})
    assert call(client).json()["data"] == {"n": 1}
    assert call(api(Agent.objects.create(name="o", tenant=outsider, tools=["t"]))).json()["data"] == {"n": 2}
    clock.now += 61
    upstream.on("/t", {}, status=500)
    assert call(client).json()["status"] == "upstream_error"
    stale = call(client).json()
    assert (stale["data"], "stale" in stale["warnings"][0]) == ({"n": 1}, True)
    assert call(client, {"other": 1}).json()["status"] == "circuit_open"
