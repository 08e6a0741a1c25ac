"""Standard Webhooks signatures."""

import base64
import hmac
import secrets
import time
from collections.abc import Iterable

from django.core.exceptions import ValidationError

_PREFIX = "whsec_"


def new_secret() -> str:
    return _PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def _key(secret: str) -> bytes:
    # The padding is often left off, and receivers' libraries accept that.
    text = secret.removeprefix(_PREFIX).rstrip("=")
    return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)


def validate_secret(secret: str) -> None:
    try:
        valid = secret.startswith(_PREFIX) and 24 <= len(_key(secret)) <= 64
    except ValueError:
        valid = False
    if not valid:
        raise ValidationError("A signing secret is `whsec_` followed by the base64 of 24 to 64 random bytes.")


def headers(message_id: str, body: bytes, signing_secrets: Iterable[str]) -> dict[str, str]:
    """One signature per secret, so that a receiver may hold either during a rotation."""
    timestamp = str(int(time.time()))
    signed = f"{message_id}.{timestamp}.".encode() + body
    signatures = (base64.b64encode(hmac.digest(_key(secret), signed, "sha256")).decode() for secret in signing_secrets)
    return {
        "webhook-id": message_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": " ".join(f"v1,{signature}" for signature in signatures),
    }
