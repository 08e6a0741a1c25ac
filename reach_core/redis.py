"""This process's Redis clients. Redis holds only what can be lost or rebuilt."""

import functools
import hashlib
import logging
import time
from collections.abc import Callable
from typing import Any

import redis
import redis.asyncio
import redis.asyncio.retry
import redis.retry
from django.conf import settings
from redis.backoff import NoBackoff
from redis.exceptions import NoScriptError

from reach_core import runtime

logger = logging.getLogger(__name__)

# One immediate retry replaces a connection that died with a restart. More would only delay the 503.
_RETRIES = 1
_OPTIONS: dict[str, Any] = {"socket_connect_timeout": 1, "socket_timeout": 5, "max_connections": 10_000}
_SHUN_FOR = 5
_shunned_until = float("-inf")


@functools.cache
def sync_client() -> redis.Redis:
    retry = redis.retry.Retry(NoBackoff(), _RETRIES, (redis.ConnectionError,))
    return redis.Redis.from_url(settings.REDIS_URL, retry=retry, **_OPTIONS)


@functools.cache
def async_client() -> redis.asyncio.Redis:
    retry = redis.asyncio.retry.Retry(NoBackoff(), _RETRIES, (redis.ConnectionError,))
    return redis.asyncio.Redis.from_url(settings.REDIS_URL, retry=retry, **_OPTIONS)


def if_reachable(send: Callable[[], object]) -> None:
    """Send what may be lost. After a timeout nothing is sent for a while, or every commit would wait out another."""
    global _shunned_until
    if time.monotonic() < _shunned_until:
        return
    try:
        send()
    except redis.RedisError as error:
        logger.debug("A hint or a wake-up was lost, and is left to the timers: %s", error)
        if isinstance(error, redis.TimeoutError):
            _shunned_until = time.monotonic() + _SHUN_FOR


@runtime.on_close
async def _close() -> None:
    await async_client().aclose()


class Script:
    """A Lua script for the async client. It is loaded again whenever Redis has forgotten it."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._sha = hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()

    async def __call__(self, *arguments: bytes | str | float, keys: tuple[str, ...] = ()) -> Any:
        client = async_client()
        try:
            return await client.execute_command("EVALSHA", self._sha, len(keys), *keys, *arguments)
        except NoScriptError:
            return await client.execute_command("EVAL", self._source, len(keys), *keys, *arguments)
