"""Something large that one operator is working on, kept in Redis between two of their requests."""

import zlib
from typing import Any

from django.http import HttpRequest

from reach_core import jsonio, redis

MINUTES = 30


def put(request: HttpRequest, name: str, facts: dict[str, Any], body: bytes = b"", seconds: int = MINUTES * 60) -> None:
    """It replaces that operator's last one of the same name, which bounds the memory that these take."""
    value = zlib.compress(b"%s\n%s" % (jsonio.dumps(facts), body), 1)
    redis.sync_client().set(f"reach:stash:{request.user.pk}:{name}", value, ex=seconds)


def get(request: HttpRequest, name: str) -> tuple[dict[str, Any], bytes]:
    value: Any = redis.sync_client().get(f"reach:stash:{request.user.pk}:{name}")
    facts, _, body = zlib.decompress(value).partition(b"\n") if value else (b"{}", b"", b"")
    return jsonio.loads(facts), body
