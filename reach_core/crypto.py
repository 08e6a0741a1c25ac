"""Encryption of secrets at rest, digests of tokens, and keys derived for signing."""

import base64
import functools
import hashlib
import hmac

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.conf import settings

from reach_core.errors import ReachError


class UnreadableSecret(ReachError):
    code = "unreadable_secret"


@functools.cache
def _derive(secret_key: str, purpose: str) -> bytes:
    return hmac.digest(secret_key.encode(), f"agent-reach:{purpose}".encode(), "sha256")


def keys_for(purpose: str) -> list[bytes]:
    """The current key for this purpose, then those of earlier secret keys, which only verify and decrypt."""
    return [_derive(key, purpose) for key in (settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS)]


def token_digest(token: str) -> str:
    """What is stored of a key or an invitation. Each is 256 random bits, so a fast hash is enough."""
    return hashlib.sha256(token.encode()).hexdigest()


def _cipher() -> MultiFernet:
    return MultiFernet([Fernet(base64.urlsafe_b64encode(key)) for key in keys_for("encryption")])


def encrypt(secret: str) -> str:
    return _cipher().encrypt(secret.encode()).decode()


def decrypt(stored: str) -> str:
    try:
        return _cipher().decrypt(stored).decode()
    except InvalidToken:
        raise UnreadableSecret(
            "A stored secret was encrypted with another key. Set REACH_SECRET_KEY to that key, or add it "
            "to REACH_OLD_SECRET_KEYS."
        ) from None
