import threading

import pytest

import reach_sdk
from registry import keys
from registry.models import Agent, Key, Tool
from tests.sdk.relay import Relay


@pytest.fixture
def agent_row(tenant):
    return Agent.objects.create(name="helper", tenant=tenant, skills=["work"], tools=["*"])


@pytest.fixture
def agent_key(agent_row):
    return keys.issue(Key(agent=agent_row))


@pytest.fixture
def tenant_key(tenant):
    return keys.issue(Key(tenant=tenant))


@pytest.fixture
def client(server, worker, agent_row, tenant_key):
    with reach_sdk.Client(server, tenant_key) as client:
        yield client


@pytest.fixture
def caller(server, agent_key):
    with reach_sdk.Client(server, agent_key) as client:
        yield client


@pytest.fixture
def start(server, worker, agent_key):
    """Run an agent in a thread."""
    agents = []

    def start(handler, url=server, **options):
        agent = reach_sdk.Agent(handler, url, agent_key, **{"grace": 1, **options})
        agent.thread = threading.Thread(target=agent.run)
        agent.thread.start()
        agents.append(agent)
        return agent

    yield start
    for agent in agents:
        agent.stop()
    for agent in agents:
        agent.thread.join(30)
        assert not agent.thread.is_alive()


@pytest.fixture
def tool(upstream, db):
    def register(name, reply, status=200, **fields):
        return Tool.objects.create(name=name, endpoint=upstream.on(f"/{len(name)}/{name}", reply, status), **fields)

    return register


@pytest.fixture
def relay(server):
    relay = Relay(server)
    yield relay
    relay.close()
