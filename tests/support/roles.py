"""The web and worker roles, running inside the test process."""

import asyncio
import socket

import httpx
import pytest

from reach_core import redis, runtime
from reach_core.worker import Worker
from reach_site.web_server import WebServer
from registry import keys
from registry.models import Agent, Key, Tenant
from tests.support.waiting import eventually


@pytest.fixture(scope="session")
def web_server(redis_server):
    listener = socket.create_server(("127.0.0.1", 0))
    server = WebServer("127.0.0.1", 0)
    server.config.load()
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    serving = asyncio.run_coroutine_threadsafe(server.serve([listener]), runtime.loop())
    eventually(lambda: server.started or serving.done())
    yield url
    server.should_exit = True
    serving.result()


@pytest.fixture
def server(db, web_server):
    """The web role's URL."""
    return web_server


@pytest.fixture
def worker(db):
    """A running worker. Without it, call a job's `work` to run one pass."""
    worker = Worker()
    worker.start()
    yield worker
    worker.stop()
    for client in redis.sync_client().client_list():
        if client["cmd"] in ("blpop", "blmove"):
            redis.sync_client().client_unblock(client["id"])
    worker.join()


@pytest.fixture
def api(server):
    """`api(tenant)`, `api(agent)` or `api(token)`: an HTTP client for the server, signed in as that."""
    clients = []

    def connect(who=None):
        if isinstance(who, Tenant | Agent):
            who = keys.issue(Key(tenant=who) if isinstance(who, Tenant) else Key(agent=who))
        headers = {"Authorization": f"Bearer {who}"} if who else {}
        clients.append(httpx.Client(base_url=server, headers=headers, timeout=60, verify=False))
        return clients[-1]

    yield connect
    for client in clients:
        client.close()


@pytest.fixture
def tenant(db):
    return Tenant.objects.create(name="acme")


@pytest.fixture
def outsider(db):
    return Tenant.objects.create(name="globex")
