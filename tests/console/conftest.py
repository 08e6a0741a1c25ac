import pytest

from tests.console.world import World
from tests.support.browser import signed_in


@pytest.fixture
def admin(operator):
    """An operator's client."""
    return signed_in(operator)


@pytest.fixture
def world(tenant, upstream):
    return World(tenant, upstream)
