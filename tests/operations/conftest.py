import pytest

from registry.models import Agent
from tests.console.world import World


@pytest.fixture
def world(tenant, upstream):
    Agent.objects.create(name="absent", skills=["queued"])
    return World(tenant, upstream)
