"""Two web processes behind one address, two workers, three agents and their stores, and the ways to break them."""

import base64
import contextlib
import sys
from decimal import Decimal
from pathlib import Path
from signal import SIGKILL

import redis

from tests.chaos.balancer import Balancer
from tests.support.processes import Installation, free_port

COST = Decimal("0.01")
SETTINGS = {
    "REACH_LOG_LEVEL": "WARNING",
    # Shorter than the defaults, so that the run need not wait for them.
    "REACH_HEARTBEAT_TIMEOUT_S": "5",
    "REACH_DELIVERY_TIMEOUT_S": "4",
    "REACH_DELIVERY_RETRY_S": ",".join(["0.2"] * 30),
}


def _manifest(quotas, ledger, receiver, timeout_ms):
    tool = {"name": "ledger.write", "endpoint": ledger.url, "method": "POST", "cost": float(COST)}
    return {
        "tenants": [{"name": name, "quota": quota} for name, quota in quotas.items()],
        "tools": [tool | {"timeout_ms": timeout_ms, "breaker_failures": 100}],  # A slow machine must not open it.
        "agents": [{"name": "clerk", "skills": ["write"], "tools": ["ledger.*"], "max_concurrency": 50}],
        "endpoints": [
            {"name": "results", "tenant": name, "url": receiver.url, "secret_env": "SECRET"} for name in quotas
        ],
    }


class Deployment:
    """Each fault is a context manager: the part is broken inside the block, and back after it."""

    def __init__(self, folder, cluster):
        self.cluster = cluster
        self.installation = Installation(folder, cluster.url if cluster else "")
        self.installation.env |= SETTINGS
        self._ports = [self.installation.port, free_port()]
        self._balancer = Balancer(self._ports)
        self.url = self._balancer.url

    def start(self, quotas, ledger, receiver, timeout_ms):
        installation = self.installation
        self._redis = installation.redis()
        secret = "whsec_" + base64.b64encode(bytes(24)).decode()
        installation.apply(_manifest(quotas, ledger, receiver, timeout_ms), SECRET=secret)
        self._workers = [installation.worker() for _ in range(2)]
        self.keys = {name: installation.key(tenant=name) for name in quotas}
        installation.env |= {"REACH_URL": self.url, "REACH_AGENT_KEY": installation.key(agent="clerk")}
        self._webs = [installation.web(port) for port in self._ports]
        self._agents = [self._agent() for _ in range(3)]

    def _agent(self):
        return self.installation.start([sys.executable, Path(__file__).with_name("agent.py")])

    def died(self):
        """The output of each process that has ended by itself."""
        processes = [*self._webs, *self._workers, *self._agents]
        return [process.output for process in processes if process.popen.poll() is not None]

    def tracebacks(self):
        """RQ logs one when Redis loses the record of the wake-up in hand, which nothing needs."""
        lines = (line for process in self.installation.processes for line in process.output.splitlines())
        return [line for line in lines if "Traceback" in line and '"logger":"rq.' not in line]

    def close(self):
        self.installation.close()
        self._balancer.close()

    @contextlib.contextmanager
    def kill_web(self, random):
        at = random.randrange(len(self._webs))
        self._webs[at].stop(SIGKILL)
        yield
        self._webs[at] = self.installation.web(self._ports[at])

    @contextlib.contextmanager
    def kill_worker(self, random):
        self._workers.pop(random.randrange(len(self._workers))).stop(SIGKILL)
        yield
        self._workers.append(self.installation.worker())

    @contextlib.contextmanager
    def kill_agent(self, random):
        self._agents.pop(random.randrange(len(self._agents))).stop(SIGKILL)
        yield
        self._agents.append(self._agent())

    @contextlib.contextmanager
    def restart_redis(self, random):
        self._redis.stop(SIGKILL)
        yield
        self._redis = self.installation.redis()

    @contextlib.contextmanager
    def empty_redis(self, random):
        with redis.Redis.from_url(self.installation.env["REDIS_URL"]) as client:
            client.flushall()
        yield

    @contextlib.contextmanager
    def restart_postgresql(self, random):
        self.cluster.stop()
        yield
        self.cluster.start()

    @contextlib.contextmanager
    def crash_postgresql(self, random):
        self.cluster.stop(crash=True)
        yield
        self.cluster.start()

    def roll(self):
        """Replace every process in turn, as an upgrade does."""
        for at, port in enumerate(self._ports):
            self._webs[at].stop()
            self._webs[at] = self.installation.web(port)
        for processes, start in ((self._workers, self.installation.worker), (self._agents, self._agent)):
            for at, process in enumerate(processes):
                assert process.stop() == 0, process.output
                processes[at] = start()
