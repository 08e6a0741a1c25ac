"""Requests to an OAuth2 token endpoint (RFC 6749)."""

import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

from gateway.bodies import FORM
from gateway.credentials.auth import basic
from gateway.credentials.errors import NeedsReconnecting, TokenServerUnavailable
from gateway.credentials.redaction import Redactor
from reach_core import jsonio, outbound
from registry.models import Credential

SECONDS = 20
_MAX_REPLY_BYTES = 200_000
_LONGEST_LIFETIME = 365 * 86_400
_TOKEN = re.compile(r"[ -~]+")
_PASSING_ERRORS = ("temporarily_unavailable", "server_error", "slow_down")


@dataclass(slots=True)
class Tokens:
    access: str = field(repr=False)
    refresh: str = field(repr=False)
    lifetime: float | None


async def ask(credential: Credential, form: dict[str, str]) -> Tokens:
    """Raise NeedsReconnecting if the server refuses, and TokenServerUnavailable if it may work later."""
    secret = credential.secret.reveal().strip()
    pair = f"{quote(credential.client_id, safe='')}:{quote(secret, safe='')}"
    form = {**credential.oauth_params, **form}
    headers = {"Content-Type": FORM, "Accept": "application/json"}
    if secret and credential.client_auth == Credential.ClientAuth.BASIC:
        headers["Authorization"] = basic(pair)
    else:
        form |= {"client_id": credential.client_id, **({"client_secret": secret} if secret else {})}
    request = outbound.Request("POST", outbound.encoded(credential.token_url), headers, urlencode(form).encode())
    try:
        reply = await outbound.send(
            request, seconds=SECONDS, max_bytes=_MAX_REPLY_BYTES, guarded=credential.set_by_tenant
        )
    except outbound.AddressRefused as refusal:
        raise NeedsReconnecting(credential.name, refusal.message) from None
    except outbound.OutboundError as error:
        raise TokenServerUnavailable(credential.name, error.message) from None

    answer = _fields(reply)
    access, refresh = answer.get("access_token"), answer.get("refresh_token")
    if reply.status < 300 and _is_token(access):
        return Tokens(str(access), str(refresh) if _is_token(refresh) else "", _lifetime(answer.get("expires_in")))

    said = ": ".join(str(answer[key]) for key in ("error", "error_description") if answer.get(key))
    redact = Redactor([secret, pair, form.get("refresh_token", ""), form.get("code", "")])
    said = "".join(filter(str.isprintable, redact(said.encode(errors="replace")).decode(errors="replace")))[:300]
    reason = f"The token server answered {reply.status} ({said or 'no access token'})."
    # Some servers, GitHub's among them, refuse with status 200.
    refused = reply.status in (400, 401, 403) or (reply.status < 300 and "error" in answer)
    if refused and answer.get("error") not in _PASSING_ERRORS:
        raise NeedsReconnecting(credential.name, reason)
    raise TokenServerUnavailable(credential.name, reason)


def _fields(reply: outbound.Reply) -> dict[str, Any]:
    if reply.headers.get("Content-Type", "").startswith(FORM):
        return dict(parse_qsl(reply.body.decode(errors="replace")))
    return jsonio.object_in(reply.body)


def _is_token(value: Any) -> bool:
    return isinstance(value, str) and _TOKEN.fullmatch(value) is not None


def _lifetime(expires_in: Any) -> float | None:
    try:
        seconds = float(expires_in)
    except (TypeError, ValueError, OverflowError):
        return None
    return min(seconds, _LONGEST_LIFETIME) if seconds > 0 else None
