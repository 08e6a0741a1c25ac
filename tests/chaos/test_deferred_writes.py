"""A connection can be lost at the worst moment: after the commit took effect, and before the answer."""

import asyncio
import time

from django.db import OperationalError, transaction

from reach_core import db as database
from reach_core import runtime
from reach_core.batching import WriteBehind


def lose_the_connection():
    raise OperationalError("server closed the connection unexpectedly")


def write_all(write, items, **options):
    async def post():
        behind = WriteBehind(write, delay=0, **options)
        for item in items:
            behind.post(item)
        await runtime.settle()

    runtime.run(post())


def test_what_must_not_be_repeated_is_dropped_only_if_it_may_have_been_committed(db):
    batches = []

    def write(items):
        batches.append(items)
        if len(batches) == 1:
            lose_the_connection()
        if len(batches) == 2:
            transaction.on_commit(lose_the_connection)

    write_all(write, ["charge", "refund"], repeatable=lambda item: item == "charge")
    assert batches == [["charge", "refund"], ["charge", "refund"], ["charge"]]


def test_an_outage_while_a_bad_item_is_sought_loses_no_good_one(db):
    outages, written = [1], []

    def write(items):
        if "bad" in items:
            raise ValueError
        if outages and outages.pop():
            lose_the_connection()
        written.extend(items)

    write_all(write, ["bad", "good"])
    assert written == ["good"]


def test_a_reader_that_hangs_up_loses_nothing_and_the_next_waits_for_its_batch(db):
    written = []

    async def read_twice():
        busy = asyncio.gather(*(database.run(time.sleep, 0.1) for _ in range(16)))
        behind = WriteBehind(written.extend)
        behind.post("row")
        reader = asyncio.ensure_future(behind.flush())
        await asyncio.sleep(0.01)
        reader.cancel()
        await behind.flush()
        assert written == ["row"]
        await busy

    runtime.run(read_twice())
