"""Webhooks to a receiver that takes 100 ms, with one worker, beside one RQ worker that runs a job per delivery."""

import asyncio
import contextlib
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator

import redis
import rq
from standardwebhooks import Webhook

from benchmarks import rig
from benchmarks.figures import Figure, in_turn
from benchmarks.tasks import Engine
from reach_core import signing
from tests.support.upstream import Upstream
from tests.support.waiting import eventually


def measure(options: Namespace) -> Iterator[Figure]:
    with rig.installation(postgresql=True) as reach, contextlib.closing(Upstream()) as receiver:
        url, secret = receiver.on("/", lambda request: asyncio.sleep(0.1, {})), signing.new_secret()
        reach.redis()
        reach.web()
        reach.worker()
        endpoint = {"name": "results", "tenant": "acme", "type": "webhook", "url": url, "secret_env": "SECRET"}
        reach.apply({"tenants": [{"name": "acme"}], "endpoints": [endpoint]}, SECRET=secret)
        engine = Engine(reach)
        eventually(lambda: receiver.seen)
        body = receiver.seen[0].body.decode()

        baseline_url = f"{reach.env['REDIS_URL']}/1"
        queue = rq.Queue(connection=redis.Redis.from_url(baseline_url))
        options_ = ["--url", baseline_url, "--path", rig.PROGRAMS, "-w", "rq.worker.SimpleWorker"]
        reach.start([sys.executable, "-m", "rq.cli", "worker", *options_]).wait_for("Listening")

        def timed(count: int, send: Callable[[int], object]) -> dict[str, float]:
            receiver.seen.clear()
            started = time.monotonic()
            send(count)
            eventually(lambda: len(receiver.seen) >= count, 300)
            seconds = time.monotonic() - started
            for seen in receiver.seen:
                Webhook(secret).verify(seen.body, dict(seen.headers))
            assert len({seen.headers["webhook-id"] for seen in receiver.seen}) == count
            return {"rate": count / seconds}

        def run_tasks(count: int) -> None:
            engine.client.submit_batch({"skills": ["echo"], "input": number} for number in range(count))

        def enqueue(count: int) -> None:
            for number in range(count):
                queue.enqueue("plain_rq.deliver", url, secret, f"message-{number}", body)

        found = in_turn(options.rounds, {"us": lambda: timed(1500, run_tasks), "plain": lambda: timed(30, enqueue)})
        yield Figure(
            "Webhooks, 100 ms receiver", "deliveries/s", found["us"]["rate"], "Plain RQ", found["plain"]["rate"]
        )
