import base64
import hashlib
import time
from urllib.parse import parse_qsl, urlsplit

import pytest
from django.contrib.auth.models import User
from django.test import Client
from joserfc import jwt
from joserfc.jwk import RSAKey

from reach_site.console.signin import oidc, throttle
from reach_site.console.signin.roles import Role
from tests.support.browser import PASSWORD, make_user, signed_in

KEY, OTHER_KEY = (RSAKey.generate_key(2048, {"kid": "1"}) for _ in range(2))


def sign_in(name, password=PASSWORD, address="192.0.2.1", **fields):
    return Client().post("/login/", {"username": name, "password": password, **fields}, REMOTE_ADDR=address)


@pytest.mark.parametrize(
    ("role", "wanted", "lands"),
    [
        (Role.OPERATOR, "", "/admin/"),
        (Role.READ_ONLY, "/board/", "/board/"),
        (Role.OPERATOR, "//elsewhere.example/", "/admin/"),
        (Role.MEMBER, "", "/portal/"),
        (Role.MEMBER, "/admin/", "/portal/"),
    ],
)
def test_each_role_lands_on_its_own_pages(db, role, wanted, lands):
    make_user("someone", role)
    assert sign_in("someone", next=wanted).url == lands


def test_the_admin_has_no_second_door_for_passwords(operator):
    reply = Client().post("/admin/login/", {"username": "operator", "password": PASSWORD})
    assert reply.url.startswith("/login/") and not reply.cookies
    assert signed_in(make_user("member", Role.MEMBER)).get("/admin/login/?next=/admin/").url == "/portal/"


def test_guesses_are_throttled_without_locking_the_owner_out(operator):
    for _ in range(throttle.PER_NAME_AND_ADDRESS):
        assert "is wrong" in sign_in("operator", "guess").text
    refused = sign_in("operator")
    assert (refused.status_code, "Too many" in refused.text) == (429, True)
    assert 0 < int(refused["Retry-After"]) <= throttle.WINDOW_SECONDS
    assert sign_in("operator", address="192.0.2.2").status_code == 302


def test_guesses_spread_over_names_or_addresses_are_throttled(operator, monkeypatch):
    monkeypatch.setattr(throttle, "PER_ADDRESS", 3)
    monkeypatch.setattr(throttle, "PER_NAME", 3)
    assert [sign_in("operator").status_code for _ in range(5)] == [302] * 5
    assert [sign_in(f"name{n}").status_code for n in range(4)] == [200, 200, 200, 429]
    assert [sign_in("operator", "guess", f"198.51.100.{n}").status_code for n in range(4)] == [200, 200, 200, 429]


@pytest.fixture
def provider(db, upstream, settings):
    """`provider(**claims)` signs in through a provider on loopback, and returns the client and the last reply."""
    settings.REACH_OIDC_ISSUER = upstream.url
    settings.REACH_OIDC_CLIENT_ID, settings.REACH_OIDC_CLIENT_SECRET = "reach", "client-secret"
    description = {
        "issuer": upstream.url,
        "authorization_endpoint": f"{upstream.url}/authorize",
        "token_endpoint": f"{upstream.url}/token",
        "jwks_uri": upstream.on("/keys", {"keys": [KEY.as_dict(private=False)]}),
        "userinfo_endpoint": upstream.on("/me", {"sub": "7", "email": "ops@example.com", "email_verified": True}),
    }
    upstream.on("/.well-known/openid-configuration", description)

    def go(client=None, key=KEY, state=None, **claims):
        client = client or Client()
        asked = go.asked = dict(parse_qsl(urlsplit(client.get("/login/oidc/?next=/board/").url).query))
        now = int(time.time())
        claims = {
            "iss": upstream.url,
            "aud": "reach",
            "sub": "7",
            "iat": now,
            "exp": now + 60,
            "nonce": asked["nonce"],
            "email": "Ops@example.com",
            "email_verified": True,
            **claims,
        }
        token = jwt.encode({"alg": "RS256", "kid": "1"}, {k: v for k, v in claims.items() if v is not None}, key)
        upstream.on("/token", {"access_token": "a", "token_type": "Bearer", "id_token": token})
        return client, client.get("/login/oidc/callback/", {"code": "c", "state": state or asked["state"]})

    return go


@pytest.mark.parametrize("claims", [{}, {"email": None}], ids=["in the token", "from userinfo"])
def test_oidc_signs_in_the_account_with_that_email(provider, upstream, claims):
    user = make_user("ops", email="ops@example.com")
    client, reply = provider(**claims)
    assert (reply.url, client.session["_auth_user_id"]) == ("/board/", str(user.pk))
    sent = dict(parse_qsl(next(seen for seen in upstream.seen if seen.path == "/token").body.decode()))
    challenge = base64.urlsafe_b64encode(hashlib.sha256(sent["code_verifier"].encode()).digest()).rstrip(b"=")
    assert challenge.decode() == provider.asked["code_challenge"]


def test_oidc_refuses_userinfo_about_another_subject(provider):
    make_user("ops", email="ops@example.com")
    client, _ = provider(email=None, sub="8")
    assert "_auth_user_id" not in client.session


@pytest.mark.parametrize(
    "fault",
    [
        {"aud": "another-client"},
        {"iss": "https://another.example"},
        {"exp": 1},
        {"nonce": "old"},
        {"key": OTHER_KEY},
        {"state": "unknown"},
        {"email_verified": False},
        {"email_verified": None},
        {"email": "stranger@example.com"},
    ],
    ids=lambda fault: next(iter(fault)),
)
def test_oidc_refuses_what_it_cannot_trust(provider, fault):
    make_user("ops", email="ops@example.com")
    client, reply = provider(**fault)
    assert reply.url == "/login/" and "_auth_user_id" not in client.session
    assert "notice bad" in client.get("/login/").text


def test_oidc_creates_an_account_only_for_someone_invited(provider):
    client = Client()
    session = client.session
    session[oidc.MAY_REGISTER] = True
    session.save()
    assert provider(client)[1].url == "/portal/"
    user = User.objects.get()
    assert not user.is_staff and not user.has_usable_password()
