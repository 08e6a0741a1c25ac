"""One web process and one worker, while a store is away and while they are asked to stop."""

import asyncio
import contextlib
import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import psycopg
import pytest

from tests.support.processes import Installation
from tests.support.waiting import eventually

MCP_CALL = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "read", "arguments": {}}}


class Site:
    def __init__(self, installation, upstream):
        self.installation = installation
        self.redis = installation.redis()
        tools = [
            {"name": name, "endpoint": upstream.on(f"/{name}", {}), "method": method, "cost": 1, "timeout_ms": 120_000}
            for name, method in (("read", "GET"), ("write", "POST"))
        ]
        agents = [{"name": "clerk", "tenant": "acme", "tools": ["*"]}]
        tenants = [{"name": "acme", "quota": {"cost_per_month": 10_000}}]
        installation.apply({"tenants": tenants, "tools": tools, "agents": agents})
        self.worker = installation.worker()
        self.tenant = installation.api(installation.key(tenant="acme"))
        self.agent = installation.api(installation.key(agent="clerk"))
        self.browser = installation.api()
        self.web = installation.web()

    def sign_in(self):
        options = ["--noinput", "--username", "admin", "--email", "admin@example.com"]
        self.installation.run("createsuperuser", *options, DJANGO_SUPERUSER_PASSWORD="a long password")
        page = self.browser.get("/admin/", follow_redirects=True)
        token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', page.text)[1]
        form = {"username": "admin", "password": "a long password", "csrfmiddlewaretoken": token}
        assert self.browser.post(page.url, data=form).status_code == 302

    def call(self, tool, **body):
        return self.agent.post(f"/api/v1/tools/{tool}/call", json=body)

    def calls(self):
        return {call["id"]: call["status"] for call in self.tenant.get("/api/v1/calls").json()["results"]}

    def needing_redis(self):
        return [
            self.browser.build_request("GET", "/readyz"),
            self.agent.build_request("POST", "/api/v1/tools/read/call", json={}),
            self.agent.build_request("POST", "/api/v1/tools/write/call", json={}),
            self.agent.build_request("POST", "/mcp", json=MCP_CALL),
        ]

    def needing_only_the_database(self):
        return [
            self.tenant.build_request("POST", "/api/v1/tasks", json={}),
            self.agent.build_request("POST", "/api/v1/agent/claim", json={"instance": "a"}),
            self.tenant.build_request("GET", "/api/v1/tasks"),
            self.tenant.build_request("GET", "/api/v1/endpoints"),
            self.browser.build_request("GET", "/admin/"),
        ]

    def runs_a_background_call(self):
        call = self.call("read", background=True).json()
        return self.agent.get(f"/api/v1/calls/{call['id']}?wait=50").json()["status"] == "ok"


def answers(requests, times=1):
    """Send them all at once. Returns each distinct (path, status, Retry-After)."""

    async def answer(session, request):
        url, headers = str(request.url), dict(request.headers)
        async with session.request(request.method, url, headers=headers, data=request.read() or None) as reply:
            return request.url.path, reply.status, reply.headers.get("Retry-After")

    async def all_answers():
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            return set(await asyncio.gather(*(answer(session, request) for request in requests * times)))

    return asyncio.run(all_answers())


def assert_served(requests, times=1):
    assert not [answer for answer in answers(requests, times) if answer[1] not in (200, 202)]


def assert_refused_without_queueing(requests):
    started = time.monotonic()
    assert answers(requests, 20) == {(request.url.path, 503, "1") for request in requests}
    # No measure of speed: had they waited in turn for a pool or a retry, they would have taken minutes.
    assert time.monotonic() - started < 20


def test_while_the_database_is_down_requests_get_503_and_then_all_recovers(cluster, tmp_path, upstream):
    with contextlib.closing(Installation(tmp_path, cluster.url)) as installation:
        site = Site(installation, upstream)
        site.sign_in()
        requests = site.needing_redis() + site.needing_only_the_database()
        assert_served(requests, 5)

        cluster.stop(crash=True)
        eventually(lambda: site.call("read").status_code == 503)  # What is cached is trusted for under a second.
        sent = len(upstream.seen)
        assert_refused_without_queueing(requests)
        assert len(upstream.seen) == sent
        assert "cannot reach its database" in site.browser.get("/admin/").text
        assert site.browser.get("/healthz").status_code == 200

        cluster.start()
        eventually(lambda: site.browser.get("/readyz").is_success)
        assert_served(requests, 5)
        assert site.runs_a_background_call()

        # A write that is out when the database goes is answered all the same, and recorded afterwards.
        upstream.on("/write", lambda request: cluster.stop() or {})
        call = site.call("write").json()
        assert call["status"] == "ok"
        cluster.start()
        eventually(lambda: site.browser.get("/readyz").is_success)
        eventually(lambda: site.calls()[call["id"]] == "ok")


def test_a_database_that_hangs_counts_as_down_but_a_slow_query_does_not(cluster, tmp_path, upstream):
    with contextlib.closing(Installation(tmp_path, cluster.url)) as installation:
        site = Site(installation, upstream)
        site.sign_in()
        requests = site.needing_only_the_database()
        assert_served(requests, 5)

        with ThreadPoolExecutor() as threads, psycopg.connect(installation.env["DATABASE_URL"]) as other:
            other.execute("LOCK TABLE dispatch_task")
            slow = threads.submit(site.tenant.get, "/api/v1/tasks")
            time.sleep(3)
        assert slow.result().status_code == 200

        with cluster.frozen():
            assert_refused_without_queueing(requests)
        eventually(lambda: site.browser.get("/readyz").is_success)
        assert_served(requests, 5)
        assert site.runs_a_background_call()


def test_while_redis_is_down_tool_calls_get_503_and_tasks_go_on(installation, upstream):
    site = Site(installation, upstream)
    site.sign_in()
    assert_served(site.needing_redis())

    site.redis.kill()
    sent = len(upstream.seen)
    assert_refused_without_queueing(site.needing_redis())
    assert len(upstream.seen) == sent
    assert_served(site.needing_only_the_database(), 5)
    queued = site.call("write", background=True).json()

    installation.redis()
    assert_served(site.needing_redis(), 5)
    assert site.agent.get(f"/api/v1/calls/{queued['id']}?wait=50").json()["status"] == "ok"
    assert site.runs_a_background_call()


@pytest.fixture
def held(upstream):
    """Call the result to have both tools hold their answers. Set what it returns to let them go."""
    release = threading.Event()

    async def hold(request):
        while not release.is_set():  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        return {}

    def start():
        upstream.on("/read", hold)
        upstream.on("/write", hold)
        return release

    return start


@contextlib.contextmanager
def stopping_with_calls_out(site, upstream):
    """Yields futures of a read and a write in the web process, and the ids of the same in the worker."""
    with ThreadPoolExecutor() as threads:
        inline = [threads.submit(site.call, tool) for tool in ("read", "write")]
        queued = [site.call(tool, background=True).json()["id"] for tool in ("read", "write")]
        poll = threads.submit(site.agent.post, "/api/v1/agent/claim", json={"instance": "a", "wait": 50})
        eventually(lambda: len(upstream.seen) == 4, 60)
        for process in (site.web, site.worker):
            process.popen.send_signal(signal.SIGTERM)
        assert poll.result(20).json()["tasks"] == []
        yield inline, queued
    for process in (site.web, site.worker):
        process.popen.wait(60)
        assert "Traceback" not in process.output
    site.installation.web()


def test_sigterm_lets_calls_end_and_writes_their_history(installation, upstream, held):
    site, release = Site(installation, upstream), held()
    with stopping_with_calls_out(site, upstream) as (inline, queued):
        release.set()
        replies = [future.result().json() for future in inline]

    assert [reply["status"] for reply in replies] == ["ok", "ok"]
    assert site.calls() == dict.fromkeys([*queued, *(reply["id"] for reply in replies)], "ok")


def test_calls_that_outlast_the_drain_are_answered_recorded_and_charged(installation, upstream, held):
    installation.env["REACH_DRAIN_S"] = "1"
    site, release = Site(installation, upstream), held()
    with stopping_with_calls_out(site, upstream) as (inline, (queued_read, queued_write)):
        read, write = [future.result() for future in inline]

    assert (read.status_code, read.headers["Retry-After"], read.json()["error"]["code"]) == (503, "1", "interrupted")
    assert (write.status_code, write.json()["status"]) == (504, "outcome_unknown")
    assert site.calls() == {
        read.json()["id"]: "unavailable",
        write.json()["id"]: "outcome_unknown",
        queued_read: "pending",
        queued_write: "outcome_unknown",
    }
    spent = "from gateway.spending import spent_this_month as spent; print(max(spent().values()))"
    assert installation.run("shell", "-v", "0", "-c", spent).stdout.strip() == "4"

    release.set()
    installation.worker()
    assert site.agent.get(f"/api/v1/calls/{queued_read}?wait=50").json()["status"] == "ok"
    assert [seen.path for seen in upstream.seen].count("/write") == 2
