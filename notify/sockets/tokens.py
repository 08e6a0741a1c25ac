"""Tokens that a tenant gives to a browser. They are signed, so reading one needs no row."""

import time
from datetime import UTC, datetime
from typing import Annotated
from uuid import UUID

import msgspec
from django.core import signing

from reach_core.errors import InvalidRequest, Unauthenticated
from reach_core.shapes import Label, Shape

PREFIX = "rs_"
_SALT = "notify.sockets"
Origin = Annotated[str, msgspec.Meta(max_length=300, pattern=r"^[a-zA-Z][a-zA-Z0-9+.-]*://[a-zA-Z0-9_.:\[\]-]+/?$")]


class TokenRequest(Shape):
    user_id: Label = ""
    task_id: UUID | None = None
    origins: Annotated[list[Origin], msgspec.Meta(max_length=10, description="The sites that may use it.")] = []
    expires_in: Annotated[int, msgspec.Meta(ge=1, le=3600, description="Seconds.")] = 900


class Issued(msgspec.Struct):
    token: str
    expires_at: datetime


class Permit(msgspec.Struct, array_like=True):
    tenant_id: int
    user_id: str
    task_id: UUID | None
    origins: list[str]
    expires: float


class TokenExpired(Unauthenticated):
    code = "token_expired"

    def __init__(self) -> None:
        super().__init__("This token has expired. Connect again with a new one.")


def issue(tenant_id: int, asked: TokenRequest) -> Issued:
    if bool(asked.user_id) == bool(asked.task_id):
        raise InvalidRequest("Give either `user_id` or `task_id`.")
    permit = Permit(tenant_id, asked.user_id, asked.task_id, asked.origins, time.time() + asked.expires_in)
    token = _signer().sign_object(msgspec.to_builtins(permit))
    return Issued(PREFIX + token, datetime.fromtimestamp(permit.expires, UTC))


def read(token: str) -> Permit:
    try:
        permit = msgspec.convert(_signer().unsign_object(token.removeprefix(PREFIX)), Permit)
    except signing.BadSignature:
        raise Unauthenticated("This is not a socket token. Get one from POST /api/v1/socket-tokens.") from None
    if permit.expires <= time.time():
        raise TokenExpired
    return permit


def _signer() -> signing.Signer:
    return signing.Signer(salt=_SALT, sep=".")
