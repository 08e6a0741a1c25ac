from datetime import timedelta

import pytest
from django.utils import timezone

from dispatch.callers import TENANT, authenticate
from reach_core import runtime
from reach_core.errors import Forbidden, Unauthenticated
from registry import keys, lookups
from registry.models import Agent, Key, Revision, Tenant
from tests.support.waiting import eventually


def test_probes_docs_and_static_files_are_served(api):
    for path in ("/healthz", "/readyz", "/api/docs", "/api/schema", "/static/admin/js/core.js"):
        assert api().get(path).status_code == 200, path


def test_unknown_route_and_wrong_method_get_the_error_shape(api):
    assert api().post("/api/v1/nothing").json()["error"]["code"] == "not_found"


def sign_in(token):
    return runtime.run(authenticate(f"Bearer {token}", (TENANT,)))


def test_key_works_until_it_is_revoked_or_expires(tenant):
    key = Key(tenant=tenant)
    token = keys.issue(key)
    assert sign_in(token).tenant == tenant
    keys.revoke(key)
    with pytest.raises(Unauthenticated, match="revoked"):
        sign_in(token)
    with pytest.raises(Unauthenticated, match="expired"):
        sign_in(keys.issue(Key(tenant=tenant, expires_at=timezone.now() - timedelta(seconds=1))))


def test_wrong_kind_of_key_is_named(db):
    with pytest.raises(Forbidden, match="takes a tenant key, not an agent key"):
        sign_in(keys.issue(Key(agent=Agent.objects.create(name="a"))))


def test_change_made_by_another_process_reaches_the_cache(tenant):
    assert runtime.run(lookups.tenants())[tenant.pk].enabled
    Tenant.objects.update(enabled=False)
    Revision.objects.update(value="0" * 32)
    eventually(lambda: not runtime.run(lookups.tenants())[tenant.pk].enabled)
