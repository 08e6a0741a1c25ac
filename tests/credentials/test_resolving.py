import base64

import pytest
from django.core.exceptions import ValidationError
from django.core.management import CommandError, call_command

from gateway.credentials import CredentialError
from reach_core import outbound
from registry.models import Agent, Credential
from tests.credentials.conftest import REQUEST, authorization, resolve


def basic(pair):
    return {"Authorization": "Basic " + base64.b64encode(pair.encode()).decode()}


@pytest.mark.parametrize(
    ("fields", "headers", "query"),
    [
        ({"secret": "Bearer token-1234\n"}, {"Authorization": "Bearer token-1234"}, ""),
        ({"type": "basic", "username": "ops", "secret": "密码:token-1234"}, basic("ops:密码:token-1234"), ""),
        ({"type": "basic", "secret": "token-1234"}, basic("token-1234:"), ""),
        ({"type": "header", "parameter": "X-Key", "secret": "Token token-1234"}, {"X-Key": "Token token-1234"}, ""),
        ({"type": "query", "parameter": "key", "secret": "token-1234&a"}, {}, "&key=token-1234%26a"),
    ],
)
def test_each_type_is_sent_and_redacted(tenant, fields, headers, query):
    Credential.objects.create(name="orders", tenant=tenant, **fields)
    auth = resolve(tenant)
    sent = auth.apply(REQUEST)
    assert (sent.headers, sent.url) == (headers, REQUEST.url + query)
    assert REQUEST.headers == {}
    echo = auth.redact(f"{sent.url} {sent.headers}".encode())
    assert b"[redacted]" in echo
    assert b"1234" not in echo


def test_an_argument_cannot_override_the_secret(tenant):
    Credential.objects.create(name="orders", tenant=tenant, secret="right")
    Credential.objects.create(name="maps", tenant=tenant, type="query", parameter="api_key", secret="right")
    request = outbound.Request("GET", "http://tool.invalid/?api%5Fkey=wrong&q=1", {"authorization": "wrong"})
    assert resolve(tenant).apply(request).headers == {"Authorization": "Bearer right"}
    assert resolve(tenant, "maps").apply(request).url == "http://tool.invalid/?q=1&api_key=right"


def test_a_credential_without_a_tenant_serves_tenants_only_if_shared(tenant, outsider):
    fallback = Credential.objects.create(name="orders", secret="operator")
    Credential.objects.create(name="orders", tenant=tenant, secret="own")
    with pytest.raises(CredentialError) as raised:
        resolve(outsider)
    assert raised.value.code == "credential_missing"
    assert authorization(None) == "Bearer operator"
    fallback.shared = True
    fallback.save()
    assert (authorization(tenant), authorization(outsider)) == ("Bearer own", "Bearer operator")


def test_no_name_means_no_credential(tenant):
    assert resolve(tenant, "").apply(REQUEST) == REQUEST


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"type": "header"}, "parameter"),
        ({"type": "header", "parameter": "X Key"}, "parameter"),
        ({"type": "header", "parameter": "Host"}, "parameter"),
        ({"type": "oauth2_client_credentials", "client_id": "a"}, "token_url"),
        ({"username": "unused"}, "username"),
        ({"secret": "a\r\nX-Other: 1"}, "secret"),
        ({"shared": True}, "shared"),
    ],
)
def test_a_mistake_names_its_field(tenant, fields, field):
    with pytest.raises(ValidationError) as raised:
        Credential(name="orders", tenant=tenant, **fields).full_clean()
    assert list(raised.value.message_dict) == [field]


def test_rotation_moves_every_secret_to_the_new_key(tenant, provider, settings):
    provider.credential(tenant)
    authorization(tenant)
    Agent.objects.create(name="remote", secret="agent-secret")
    old, settings.SECRET_KEY = settings.SECRET_KEY, "the new key"
    with pytest.raises(CommandError, match="secret of agent remote"):
        call_command("rotate-secrets")
    settings.SECRET_KEY_FALLBACKS = [old]
    call_command("rotate-secrets")
    settings.SECRET_KEY_FALLBACKS = []
    assert Agent.objects.get().secret.reveal() == "agent-secret"
    assert Credential.objects.get().grants.get().refresh_token.reveal() == "refresh-token-1"
