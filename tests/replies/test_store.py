import uuid

import pytest

from gateway.replies import present, present_error, read_more, store
from gateway.replies.room import Room
from reach_core import jsonio, redis, runtime
from reach_core.errors import InvalidRequest, NotFound
from registry.models import Tool
from tests.replies.reading import JSON, orders
from tests.support.waiting import eventually


def call(value, **options):
    call_id = uuid.uuid4()
    return call_id, runtime.run(present(Tool(), jsonio.dumps(value), JSON, call_id=call_id, owner="1", **options))


def more(call_id, owner="1", **options):
    return runtime.run(read_more(call_id, owner=owner, **options))


def test_pages_follow_the_calls_select_and_budget(db):
    call_id, first = call({"orders": orders(40)}, select="orders[10:]", max_tokens=500)
    assert str(call_id) in first.trimmed["more"]
    offset, rows = first.trimmed["next_offset"], []
    while offset is not None:
        page = more(call_id, offset=offset)
        assert page.tokens <= 500
        rows += page.data
        offset = page.trimmed["next_offset"]
    assert rows == orders(40)[10:]
    assert more(call_id, select="orders[0].id").data == "ord_0"
    assert more(call_id, offset=999).data == []
    with pytest.raises(InvalidRequest):
        more(call_id, select="abs(orders)")


def test_reply_is_kept_for_its_owner_for_fifteen_minutes(db):
    call_id, _ = call(orders(3000))
    with pytest.raises(NotFound):
        more(call_id, owner="2")
    assert 800 < redis.sync_client().ttl(f"reply:1:{call_id}") <= 900


def test_reply_that_fits_is_not_stored_and_nor_is_an_error(db):
    call(orders(1))
    assert runtime.run(present_error(Tool(), b"oops " * 9000, "text/plain")).tokens <= 3000
    assert not redis.sync_client().keys("repl*")


def test_full_store_takes_from_the_tenant_that_holds_most(db, settings):
    settings.REACH_REPLY_STORE_BYTES = 60_000
    runtime.run(store.put("quiet", "q", b"x" * 10_000, 60))
    for n in range(20):
        assert runtime.run(store.put("busy", f"b{n}", b"x" * 10_000, 60))
    assert sorted(redis.sync_client().keys("[qb]*")) == [b"b16", b"b17", b"b18", b"b19", b"q"]


def test_expired_and_replaced_entries_give_up_their_share(db):
    runtime.run(store.put("a", "old", b"x" * 5000, 1))
    eventually(lambda: runtime.run(store.get("old", Room())) is None)
    for size in (9000, 400):
        runtime.run(store.put("b", "new", b"x" * size, 60))
    assert redis.sync_client().get("replies:bytes") == b"1000"


def test_failing_store_does_not_lose_the_reply(db):
    redis.sync_client().set("replies:expiry", "of the wrong type")
    _, first = call(orders(500))
    assert first.data[0]["id"] == "ord_0"
    assert first.trimmed["next_offset"] is None
    assert "could not be stored" in first.warnings[0]
