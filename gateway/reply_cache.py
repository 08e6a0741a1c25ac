"""Replies of idempotent tools, reused within one tenant."""

import contextlib
import hashlib
import math
import time

import msgspec
from redis import RedisError

from gateway import credentials
from gateway.models import Call
from gateway.replies import store
from gateway.replies.room import Room
from reach_core import jsonio, outbound
from registry import lookups
from registry.models import Tool
from registry.models.tools import per_tool

_STALE_SECONDS = 3600  # How long after it expires a reply can stand in for a tool whose breaker is open.


class CachedReply(msgspec.Struct, array_like=True):
    stored_at: float
    content_type: str
    body: bytes

    @property
    def age(self) -> float:
        return time.time() - self.stored_at


@per_tool
def _definition(tool: Tool) -> str:
    return hashlib.sha256(jsonio.dumps([getattr(tool, f.attname) for f in Tool._meta.concrete_fields])).hexdigest()


async def key_of(tool: Tool, call: Call) -> str:
    """It changes with the tool and with the credential, which may now be another account's."""
    credential = await lookups.credential(call.tenant_id, tool.credential) if tool.credential else None
    account = credential and [field.value_to_string(credential) for field in credential._meta.concrete_fields]
    token = None
    if credential and credential.connects_per_tenant:  # The tenant can change accounts and leave the row as it is.
        auth = await credentials.resolve(call.tenant_id, tool.credential, seconds=tool.timeout_ms / 1000)
        token = auth.apply(outbound.Request("GET", "")).headers
    parts = jsonio.dumps((_definition(tool), account, token, call.final_arguments), sort_keys=True)
    return f"reach:cache:{call.tenant_id}:{hashlib.sha256(parts).hexdigest()}"


async def find(key: str, room: Room, max_age: float = math.inf) -> CachedReply | None:
    """The room is entered only if a reply is returned."""
    stored = await store.get(key, room)
    if stored and (kept := msgspec.msgpack.decode(stored, type=CachedReply)).age < max_age:
        return kept
    room.leave()
    return None


async def keep(key: str, tool: Tool, tenant_id: int, body: bytes, content_type: str) -> None:
    value = msgspec.msgpack.encode(CachedReply(time.time(), content_type.encode(errors="replace").decode(), body))
    with contextlib.suppress(RedisError):
        await store.put(str(tenant_id), key, value, tool.cache_seconds + _STALE_SECONDS)
