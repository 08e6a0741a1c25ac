import pytest

from gateway import history
from reach_core import runtime
from registry.models import Agent
from tests.console.world import World


class _Counted(World):
    def call(self, *args, **fields):
        call = super().call(*args, **fields)
        runtime.run(history.flush_counts())
        return call


@pytest.fixture
def world(tenant, upstream):
    Agent.objects.create(name="absent", skills=["queued"])
    return _Counted(tenant, upstream)
