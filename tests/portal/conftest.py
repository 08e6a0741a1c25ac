import pytest

from reach_site.console.signin.roles import Role
from registry.models import Member
from tests.console.world import World
from tests.support.browser import make_user, signed_in


def member_of(*tenants, name=None):
    user = make_user(name or f"{tenants[0].name}-team", Role.MEMBER)
    for tenant in tenants:
        Member.objects.create(tenant=tenant, user=user)
    return user


@pytest.fixture(autouse=True)
def quick_passwords(settings):
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]


@pytest.fixture
def owner(tenant):
    """The client of a member of acme."""
    return signed_in(member_of(tenant))


@pytest.fixture
def stranger(outsider):
    """The client of a member of globex."""
    return signed_in(member_of(outsider))


@pytest.fixture
def world(tenant, upstream):
    return World(tenant, upstream)
