"""Connects an account in the browser: OAuth2's authorisation code flow, with state and PKCE."""

import base64
import hashlib
import hmac
import secrets
import time
from collections.abc import Mapping
from urllib.parse import urlencode

import msgspec
from django.db import transaction
from yarl import URL

from gateway.credentials import grants, token_server
from gateway.credentials.errors import NeedsReconnecting
from reach_core import crypto, runtime
from reach_core.errors import Forbidden, InvalidRequest
from registry import audit, cache
from registry.models import Credential

_SECONDS_TO_FINISH = 900


class _Pending(msgspec.Struct):
    credential_id: int
    holder: int | None
    client: tuple[str, str]
    redirect_uri: str
    state: str
    verifier: str
    ends: float


def begin(credential: Credential, tenant_id: int | None, redirect_uri: str) -> tuple[str, str]:
    """The URL to send the person to, and a text to keep in that person's session for `finish`."""
    if not credential.authorize_url:
        raise InvalidRequest(f"The credential `{credential.name}` has no authorisation URL.")
    pending = _Pending(
        credential.pk,
        _holder(credential, tenant_id),
        (credential.token_url, credential.client_id),
        redirect_uri,
        state=secrets.token_urlsafe(32),
        verifier=secrets.token_urlsafe(64),
        ends=time.time() + _SECONDS_TO_FINISH,
    )
    challenge = base64.urlsafe_b64encode(hashlib.sha256(pending.verifier.encode()).digest()).rstrip(b"=")
    url = URL(credential.authorize_url)
    query = {
        **url.query,
        **credential.oauth_params,
        **({"scope": credential.scope} if credential.scope else {}),
        "response_type": "code",
        "client_id": credential.client_id,
        "redirect_uri": redirect_uri,
        "state": pending.state,
        "code_challenge": challenge.decode(),
        "code_challenge_method": "S256",
    }
    return f"{url.with_query(None).with_fragment(None)}?{urlencode(query)}", crypto.encrypt(
        msgspec.json.encode(pending).decode()
    )


def finish(kept: str, query: Mapping[str, str]) -> Credential:
    """Exchange the code in the callback's query for tokens. Call it outside a transaction."""
    pending = msgspec.json.decode(crypto.decrypt(kept), type=_Pending) if kept else None
    if not pending or not hmac.compare_digest(query.get("state", "").encode(), pending.state.encode()):
        raise InvalidRequest("This answer does not belong to a connection begun in this browser. Start again.")
    if time.time() > pending.ends:
        raise InvalidRequest("Connecting took longer than 15 minutes. Start again.")
    if not query.get("code"):
        reason = query.get("error_description") or query.get("error") or "no code"
        raise InvalidRequest(f"The provider did not grant access ({reason[:300]}).")
    form = {
        "grant_type": "authorization_code",
        "code": query["code"],
        "redirect_uri": pending.redirect_uri,
        "code_verifier": pending.verifier,
    }
    try:
        tokens = runtime.run(token_server.ask(_unchanged(pending), form))
    except NeedsReconnecting as refusal:
        raise InvalidRequest(refusal.reason) from None
    with transaction.atomic():
        credential = _unchanged(pending)
        _forget(credential, pending.holder)
        credential.grants.create(tenant_id=pending.holder, **grants.stored(tokens))
        audit.record("connected", credential)
    return credential


@transaction.atomic
def disconnect(credential: Credential, tenant_id: int | None) -> None:
    holder = _holder(credential, tenant_id)
    _forget(credential, holder)
    if holder is None:
        Credential.objects.filter(pk=credential.pk).update(refresh_token="")
    audit.record("disconnected", credential)


def _holder(credential: Credential, tenant_id: int | None) -> int | None:
    if credential.tenant_id != tenant_id and tenant_id is not None and not credential.connects_per_tenant:
        raise Forbidden("This credential belongs to someone else.")
    return grants.holder(credential, tenant_id)


def _unchanged(pending: _Pending) -> Credential:
    credential = Credential.objects.filter(pk=pending.credential_id).first()
    if credential is None or (credential.token_url, credential.client_id) != pending.client:
        raise InvalidRequest("The credential changed while it was being connected. Start again.")
    return credential


def _forget(credential: Credential, holder: int | None) -> None:
    # The credential is locked first, as by a refresh, which finds its grant gone and starts over.
    Credential.objects.select_for_update().get(pk=credential.pk)
    credential.grants.filter(tenant=holder).delete()
    cache.changed(Credential)
