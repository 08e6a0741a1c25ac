import asyncio
import json

import pytest
from channels.layers import get_channel_layer
from django.utils.module_loading import autodiscover_modules
from hypothesis import given
from hypothesis import strategies as st

from dispatch.models import Event, Task
from reach_core import hints, jobs, jsonio, redis, rows, runtime, shapes
from reach_core.batching import WriteBehind, shared_commits
from reach_core.errors import InvalidRequest
from registry.models import Credential, Tenant
from registry.models.tools import TrimRules
from tests.support.waiting import eventually

any_text = st.text(st.characters(exclude_categories=()) | st.sampled_from("\x00\ud800\\\"'%"))
any_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | any_text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(any_text, inner, max_size=3),
    max_leaves=8,
).map(lambda value: json.loads(json.dumps(value)))


@given(any_json)
def test_json_survives_a_round_trip(value):
    assert jsonio.loads(json.dumps(value).encode()) == value
    assert json.loads(jsonio.dumps(value)) == value


def test_long_numbers_stay_exact_beside_half_a_surrogate_pair():
    text = b'{"\\ud800":[1E+400,0.1234567890123456789012345,123456789012345678901234567890]}'
    assert jsonio.dumps(jsonio.loads(text)) == text


@pytest.mark.parametrize("text", [b"NaN", b"1e9999", b'["\\ud800", NaN]', b'["\\ud800", 1e9999]', b"[" * 9999, b"\xff"])
def test_what_is_not_json_is_refused(text):
    with pytest.raises(ValueError, match=r"."):
        jsonio.loads(text)


@given(value=any_json)
def test_any_json_is_stored_whole(tenant, value):
    task = Task(tenant=tenant, input=value)
    rows.insert([task])
    rows.insert([Event(task=task, seq=1, type="task.created", data=value)])
    task.result, task.attempt = [value], 2
    rows.update([task], ["result", "attempt"])
    stored = Task.objects.get(pk=task.pk)
    assert (stored.input, stored.result, stored.attempt) == (value, [value], 2)
    assert stored.created_at == task.created_at
    assert stored.events.get().data == value


@pytest.mark.parametrize("count", [15, 16, 17, 50])
def test_any_number_of_rows_is_inserted_once(tenant, count):
    tasks = [Task(tenant=tenant, input={"n": number}) for number in range(count)]
    rows.insert(tasks[::2])
    rows.insert(tasks, ignore_conflicts=True)
    assert dict(Task.objects.values_list("pk", "input")) == {task.pk: task.input for task in tasks}


def test_a_full_batch_of_deferred_writes_does_not_wait(db):
    written = []

    async def post():
        behind = WriteBehind(written.extend, delay=3600)
        for number in range(1000):
            behind.post(number)

    runtime.run(post())
    assert eventually(lambda: written) == list(range(1000))


def test_secret_is_encrypted_at_rest(tenant):
    Credential.objects.create(name="c", tenant=tenant, secret="hunter2")
    secret = Credential.objects.get().secret
    assert "hunter2" not in f"{secret.stored} {secret} {secret!r}"
    assert secret.reveal() == "hunter2"


def test_misspelt_key_names_the_intended_one():
    with pytest.raises(InvalidRequest, match="Did you mean `max_items`"):
        shapes.convert([{"max_itmes": 1}], list[TrimRules])


def test_one_bad_item_does_not_fail_its_neighbours(db):
    batches = []

    def create(names):
        batches.append(names)
        return [Tenant.objects.create(name=name).name for name in names]

    async def submit_all():
        batcher = shared_commits(create)
        return await asyncio.gather(*map(batcher.submit, "abac"), return_exceptions=True)

    first, second, duplicate, last = runtime.run(submit_all())
    assert (first, second, last) == ("a", "b", "c")
    assert isinstance(duplicate, Exception)
    assert batches[0] == list("abac")
    assert Tenant.objects.count() == 3


def test_deferred_writes_land_before_shutdown(db):
    async def post():
        WriteBehind(Tenant.objects.bulk_create).post(Tenant(name="late"))
        await runtime.settle()

    runtime.run(post())
    assert Tenant.objects.get().name == "late"


def test_hints_wake_a_watcher_even_after_its_subscription_broke(db):
    looks = []

    async def watch():
        with hints.Watch("topic", every=3600) as watching:
            async for _ in watching:
                looks.append(1)

    watcher = asyncio.run_coroutine_threadsafe(watch(), runtime.loop())
    eventually(lambda: hints.send(["topic"]) or len(looks) > 3)

    from_elsewhere = {"type": "hint", "sender": "another process", "topics": ["topic"]}
    eventually(lambda: redis.sync_client().client_kill_filter(_type="pubsub"))
    looks.clear()
    eventually(lambda: runtime.run(get_channel_layer().group_send("hints", from_elsewhere)) or len(looks) > 3)
    watcher.cancel()


def test_wake_ups_coalesce_and_reach_a_worker(db, request, monkeypatch):
    autodiscover_modules("jobs")
    monkeypatch.setattr(jobs, "JOBS", dict(jobs.JOBS))
    passes = []

    @jobs.job(every=3600)
    async def twice():
        passes.append(1)
        return 0.01 if len(passes) == 1 else None

    for _ in range(5):
        twice.wake()
    assert jobs.queue().count == 1
    request.getfixturevalue("worker")
    eventually(lambda: len(passes) >= 2)
