import base64
import hashlib
import sys
from datetime import timedelta
from urllib.parse import parse_qsl, urlsplit

import pytest
import time_machine
from django.utils import timezone

from gateway.credentials import CredentialError, actions, connecting, signals
from reach_core import runtime
from reach_core.errors import Forbidden, InvalidRequest
from registry.models import Credential, Grant
from tests.credentials.conftest import authorization, resolve
from tests.support.waiting import eventually

CALLBACK = "https://reach.invalid/callback"
FIVE_CALLS = """
import asyncio, django
django.setup()
from gateway import credentials
from reach_core import outbound, runtime
from registry.models import Tenant
async def main(pk):
    for auth in await asyncio.gather(*(credentials.resolve(pk, "orders", seconds=60) for _ in range(5))):
        print(auth.apply(outbound.Request("GET", "")).headers["Authorization"], flush=True)
    await runtime.close()
pk = Tenant.objects.get().pk
print("asking", flush=True)
runtime.run(main(pk))
"""


def later(seconds):
    return time_machine.travel(timezone.now() + timedelta(seconds=seconds))


def failure(tenant, **options):
    with pytest.raises(CredentialError) as raised:
        resolve(tenant, **options)
    return raised.value


def test_client_credentials_are_exchanged_once(tenant, provider, upstream):
    provider.credential(
        tenant, type="oauth2_client_credentials", refresh_token="", scope="read", oauth_params={"audience": "shop"}
    )
    assert authorization(tenant) == authorization(tenant) == "Bearer access-token-1"
    assert provider.forms == [{"grant_type": "client_credentials", "scope": "read", "audience": "shop"}]
    assert base64.b64decode(upstream.seen[0].headers["Authorization"].split()[1]) == b"reach:client-secret"


def test_an_expired_token_is_refreshed_with_the_rotated_one(tenant, provider):
    provider.lifetime = 2
    provider.credential(tenant, client_auth="body")
    assert authorization(tenant) == "Bearer access-token-1"
    with later(3):
        auth = resolve(tenant)
    assert [form["refresh_token"] for form in provider.forms] == ["refresh-token-0", "refresh-token-1"]
    assert provider.forms[0]["client_secret"] == "client-secret"
    assert auth.redact(b"access-token-2 refresh-token-2 client-secret") == b"[redacted] [redacted] [redacted]"


def test_a_refusal_tells_the_agent_and_the_tenant_without_secrets(tenant, provider, api):
    told = []

    def hear(tenant_id, **unused):
        told.append(tenant_id)

    signals.needs_reconnecting.connect(hear)
    provider.credential(tenant, refresh_token="revoked-token")
    first, second = failure(tenant), failure(tenant)
    assert first.code == second.code == "needs_reconnecting"
    assert "invalid_grant" in first.message
    assert len(provider.forms) == 1
    with later(31):
        failure(tenant)
    assert (len(provider.forms), told) == (2, [tenant.pk])
    listed = api(tenant).get("/api/v1/credentials")
    assert listed.json()["results"][0]["state"] == "needs_reconnecting"
    assert "revoked-token" not in first.message + listed.text


@pytest.mark.parametrize("answer", [(503, {}), (429, {}), (400, {"error": "temporarily_unavailable"}), (200, [])])
def test_an_outage_does_not_destroy_the_grant(tenant, provider, answer):
    provider.credential(tenant)
    provider.failure = answer
    assert failure(tenant).code == "token_server_unavailable"
    provider.failure = None
    assert authorization(tenant) == "Bearer access-token-1"


def test_a_call_that_gives_up_does_not_lose_the_rotated_token(tenant, provider):
    provider.credential(tenant)
    provider.held = True
    assert failure(tenant, seconds=0.05).code == "token_server_unavailable"
    provider.held = False
    eventually(lambda: Grant.objects.exclude(refresh_token="").exists())
    assert (authorization(tenant), len(provider.forms)) == ("Bearer access-token-1", 1)


def test_the_claim_of_a_dead_process_runs_out(tenant, provider):
    provider.credential(tenant).grants.create(claimed_until=timezone.now() + timedelta(seconds=30))
    with later(31):
        assert authorization(tenant) == "Bearer access-token-1"


def test_ten_calls_in_two_processes_refresh_once(installation, provider):
    credential = {
        "name": "orders",
        "tenant": "acme",
        "type": "oauth2_refresh_token",
        "token_url": provider.url,
        "client_id": "reach",
        "refresh_token_env": "FIRST",
    }
    manifest = {"tenants": [{"name": "acme"}], "credentials": [credential]}
    installation.apply(manifest, FIRST="refresh-token-0")
    installation.env["DJANGO_SETTINGS_MODULE"] = "reach_site.settings"
    provider.held = True
    processes = [installation.start([sys.executable, "-c", FIVE_CALLS]) for _ in range(2)]
    for process in processes:
        process.wait_for("asking")
    eventually(lambda: provider.forms)
    provider.held = False
    eventually(lambda: sum(process.output.count("Bearer access-token-1") for process in processes) == 10)
    assert len(provider.forms) == 1


def test_saving_the_first_refresh_token_again_keeps_the_rotated_one(tenant, provider):
    credential = provider.credential(tenant)
    authorization(tenant)
    credential.refresh_token, credential.secret = "refresh-token-0", "a new client secret"
    credential.save()
    assert authorization(tenant) == "Bearer access-token-2"
    credential.refresh_token = "another account"
    credential.save()
    assert failure(tenant).code == "needs_reconnecting"
    assert provider.forms[-1]["refresh_token"] == "another account"


def test_a_401_drops_the_token_but_not_on_every_call(tenant, provider):
    provider.credential(tenant)
    with time_machine.travel(timezone.now(), tick=False):
        first = resolve(tenant)
        assert runtime.run(first.rejected())
        second = resolve(tenant)
        assert runtime.run(first.rejected())
        assert not runtime.run(second.rejected())
        assert authorization(tenant) == "Bearer access-token-2"


def test_each_tenant_connects_its_own_account_to_the_operators_application(tenant, outsider, provider):
    application = provider.credential(None, authorize_url="https://login.invalid/auth?prompt=consent", scope="read")
    assert actions.status(actions.visible_to(tenant).get(), tenant.pk).state == "not_connected"
    url, kept = connecting.begin(application, tenant.pk, CALLBACK)
    asked = dict(parse_qsl(urlsplit(url).query))
    assert (asked["prompt"], asked["scope"], asked["redirect_uri"]) == ("consent", "read", CALLBACK)
    connecting.finish(kept, {"state": asked["state"], "code": "the-code"})
    digest = hashlib.sha256(provider.forms[0]["code_verifier"].encode()).digest()
    assert asked["code_challenge"] == base64.urlsafe_b64encode(digest).decode().rstrip("=")
    assert authorization(tenant) == "Bearer access-token-1"
    assert failure(outsider).code == "needs_reconnecting"
    connecting.disconnect(application, tenant.pk)
    assert failure(tenant).code == "needs_reconnecting"
    assert len(provider.forms) == 1


def test_a_callback_that_does_not_fit_is_refused(tenant, outsider, provider):
    credential = provider.credential(tenant, authorize_url="https://login.invalid/auth")
    with pytest.raises(Forbidden):
        connecting.begin(credential, outsider.pk, CALLBACK)
    url, kept = connecting.begin(credential, tenant.pk, CALLBACK)
    good = {"state": dict(parse_qsl(urlsplit(url).query))["state"], "code": "the-code"}
    for session, query in ((kept, {**good, "state": "别的"}), ("", good)):
        with pytest.raises(InvalidRequest, match="this browser"):
            connecting.finish(session, query)
    with pytest.raises(InvalidRequest, match="access_denied"):
        connecting.finish(kept, {"state": good["state"], "error": "access_denied"})
    with later(1000), pytest.raises(InvalidRequest, match="15 minutes"):
        connecting.finish(kept, good)
    Credential.objects.update(token_url=provider.url + "/other")
    with pytest.raises(InvalidRequest, match="changed"):
        connecting.finish(kept, good)
    assert provider.forms == []
