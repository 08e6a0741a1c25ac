import pytest

from gateway.credentials import CredentialError
from registry.models import Credential
from tests.credentials.conftest import REQUEST, authorization, resolve

URL = "/api/v1/credentials/orders"


def test_a_tenant_writes_its_credential_and_nobody_reads_it(api, tenant, outsider):
    Credential.objects.create(name="maps", shared=True, secret="operator-secret")
    owner, other = api(tenant), api(outsider)
    replies = [owner.put(URL, json={"secret": secret}) for secret in ("first-secret", "second-secret")]
    replies += [owner.get(URL), owner.get("/api/v1/credentials")]
    assert [reply.status_code for reply in replies] == [201, 200, 200, 200]
    assert not any("secret" in reply.text for reply in replies)
    assert [(row["name"], row["state"]) for row in replies[-1].json()["results"]] == [("orders", "ready")]
    assert authorization(tenant) == "Bearer second-secret"
    assert other.get("/api/v1/credentials").json()["results"] == []
    assert other.get(URL).status_code == other.delete(URL).status_code == 404
    assert owner.delete("/api/v1/credentials/maps").status_code == 404
    assert owner.delete(URL).status_code == 204


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({}, "`secret` is needed"),
        ([], "dictionary"),
        ({"secert": "a"}, "Did you mean `secret`"),
        ({"secret": "a", "shared": True}, "Unknown field `shared`"),
        ({"secret": "a\0"}, "Null characters"),
        ({"secret": "a", "type": "header"}, "parameter"),
    ],
)
def test_a_bad_credential_is_refused(api, tenant, body, words):
    reply = api(tenant).put(URL, json=body)
    assert reply.status_code == 400
    assert words in reply.json()["error"]["message"]


def test_editing_the_token_url_sends_no_stored_secret_there(api, tenant, provider, upstream):
    provider.credential(tenant)
    authorization(tenant)
    moved = {"type": "oauth2_refresh_token", "client_id": "reach", "token_url": upstream.on("/elsewhere", {})}
    assert api(tenant).put(URL, json=moved).json()["state"] == "not_connected"
    with pytest.raises(CredentialError):
        resolve(tenant)
    assert [seen.path for seen in upstream.seen] == ["/token"]
    assert not Credential.objects.get().secret


def test_a_tenants_token_url_must_be_public(api, tenant, provider, settings):
    settings.REACH_WEBHOOK_ALLOW_NETWORKS = []
    body = {"type": "oauth2_client_credentials", "client_id": "a", "secret": "b", "token_url": provider.url}
    api(tenant).put(URL, json=body)
    with pytest.raises(CredentialError, match="REACH_WEBHOOK_ALLOW_NETWORKS"):
        resolve(tenant)
    assert provider.forms == []


def test_a_tenants_credential_cannot_replace_an_argument(api, tenant):
    api(tenant).put(URL, json={"type": "query", "parameter": "state", "secret": "all"})
    with pytest.raises(CredentialError) as raised:
        resolve(tenant).apply(REQUEST)
    assert raised.value.code == "credential_conflict"
