"""Real `reach worker` processes. Set REACH_FULL_SIZE=1 for the sizes that the manual quotes."""

import asyncio
import os
import random
import time
from collections import defaultdict

from aiohttp import web
from standardwebhooks import Webhook

from tests.support.waiting import eventually

FULL_SIZE = bool(os.environ.get("REACH_FULL_SIZE"))


def start(installation, urls):
    """Redis and a web process, and for each tenant a client and its endpoint's secret."""
    installation.redis()
    installation.web()
    installation.apply({"tenants": [{"name": name} for name in urls], "agents": [{"name": "a", "skills": ["s"]}]})
    clients = {name: installation.api(installation.key(tenant=name)) for name in urls}
    made = {name: clients[name].post("/api/v1/endpoints", json={"name": "e", "url": url}) for name, url in urls.items()}
    return [(clients[name], made[name].json()["secret"]) for name in urls]


def end_tasks(client, count):
    """Cancelling ends a task without an agent, and its result is delivered as any other is."""
    ids = []
    while (left := count - len(ids)) > 0:
        batch = client.post("/api/v1/tasks/batch", json={"tasks": [{"skills": ["s"]}] * min(left, 1000)})
        ids += [task["id"] for task in batch.json()["results"]]
    for pk in ids:
        assert client.post(f"/api/v1/tasks/{pk}/cancel").is_success
    return ids


def test_every_result_arrives_though_the_receiver_fails_and_workers_die(installation, upstream):
    count, kills = (2000, 8) if FULL_SIZE else (150, 1)
    installation.env |= {"REACH_DELIVERY_TIMEOUT_S": "2", "REACH_DELIVERY_RETRY_S": ",".join(["0.05"] * 40)}
    chance, accepted = random.Random(5), []

    async def half_the_time(request):
        await asyncio.sleep(chance.random() / 10)
        if chance.random() < 0.5:
            return web.Response(status=500)
        accepted.append((await request.read(), dict(request.headers)))
        return {}

    [(client, secret)] = start(installation, {"acme": upstream.on("/hook", half_the_time)})
    ids = end_tasks(client, count)
    workers = [installation.worker() for _ in range(2)]
    for moment in sorted(chance.sample(range(count // 10, count * 3 // 4), kills)):
        eventually(lambda moment=moment: len(upstream.seen) >= moment, 100)
        workers.pop(chance.randrange(2) if FULL_SIZE else 0).kill()
        workers.append(installation.worker())

    def unfinished():
        return any(
            client.get(f"/api/v1/deliveries?limit=1&state={s}").json()["results"] for s in ("pending", "sending")
        )

    message_ids = defaultdict(set)
    eventually(lambda: len({headers["webhook-id"] for _, headers in list(accepted)}) >= count and not unfinished(), 120)
    for body, headers in accepted:
        message_ids[Webhook(secret).verify(body, headers)["data"]["id"]].add(headers["webhook-id"])
    assert message_ids.keys() == set(ids) and {len(found) for found in message_ids.values()} == {1}
    print(f"{count} results, {kills} kills, {len(upstream.seen)} attempts, {len(accepted) - count} duplicates")


def test_another_tenants_result_passes_a_hanging_backlog(installation, upstream):
    installation.env["REACH_DELIVERY_TIMEOUT_S"] = "120"
    urls = {"acme": upstream.on("/hang", lambda request: asyncio.sleep(600)), "globex": upstream.on("/fine", {})}
    (stuck, _), (other, _) = start(installation, urls)
    installation.worker()
    end_tasks(stuck, 1000 if FULL_SIZE else 70)
    eventually(lambda: len(upstream.seen) == 64, 60)
    started = time.monotonic()
    end_tasks(other, 1)
    eventually(lambda: upstream.seen[-1].path == "/fine")
    assert len(upstream.seen) == 65
    print(f"submitted, ended and delivered in {time.monotonic() - started:.3f} s")
