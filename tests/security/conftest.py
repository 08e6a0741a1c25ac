import pytest

from tests.security.routes import Tenancy, Victim


@pytest.fixture
def victim(tenant, upstream):
    return Victim(tenant, upstream)


@pytest.fixture
def intruder(victim, outsider):
    """Another tenant. Nothing of the victim's may change while it is in use."""
    tenancy = Tenancy(victim.world, outsider)
    before = victim.rows()
    yield tenancy
    assert victim.rows() == before
