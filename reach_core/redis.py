"""This process's Redis clients. Redis holds only what can be lost or rebuilt."""

import functools
from typing import Any

import redis
import redis.asyncio
import redis.asyncio.retry
import redis.retry
from django.conf import settings
from redis.backoff import NoBackoff

from reach_core import runtime

# One immediate retry replaces a connection that died with a restart. More would only delay the 503.
_RETRIES = 1
_OPTIONS: dict[str, Any] = {"socket_connect_timeout": 1, "socket_timeout": 5, "max_connections": 10_000}


@functools.cache
def sync_client() -> redis.Redis:
    retry = redis.retry.Retry(NoBackoff(), _RETRIES, (redis.ConnectionError,))
    return redis.Redis.from_url(settings.REDIS_URL, retry=retry, **_OPTIONS)


@functools.cache
def async_client() -> redis.asyncio.Redis:
    retry = redis.asyncio.retry.Retry(NoBackoff(), _RETRIES, (redis.ConnectionError,))
    return redis.asyncio.Redis.from_url(settings.REDIS_URL, retry=retry, **_OPTIONS)


@runtime.on_close
async def _close() -> None:
    await async_client().aclose()
