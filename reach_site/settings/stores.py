"""The database and Redis."""

import contextlib
import sys
from typing import Any
from urllib.parse import quote, urlsplit

from reach_site import data_folder
from reach_site.settings.environment import env


def _database(url: str) -> dict[str, Any]:
    # The message never repeats the URL, which holds a password.
    advice = "write it as postgres://USER:PASSWORD@HOST:5432/NAME, with the password percent-encoded"
    if url.partition("://")[0] not in ("postgres", "postgresql", "sqlite"):
        raise ValueError(advice)
    try:
        database = env.db_url_config(url)
    except ValueError:
        raise ValueError(advice) from None
    if database["NAME"] in ("", ":memory:"):
        raise ValueError(advice)
    return dict(database)


def _redis(url: str) -> str:
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("redis", "rediss", "unix") and parts.port != 0:
            return url
    raise ValueError("write it as redis://:PASSWORD@HOST:6379/0, rediss://... or unix:///PATH")


DATABASES: dict[str, dict[str, Any]] = {
    "default": env("DATABASE_URL", _database, None)
    or {"ENGINE": "sqlite3", "NAME": str(data_folder.private_file("reach.sqlite3"))}
}

_options = DATABASES["default"].setdefault("OPTIONS", {})
if DATABASES["default"]["ENGINE"].endswith("sqlite3"):
    DATABASES["default"]["ENGINE"] = "reach_core.sqlite"
    _options.update(
        transaction_mode="IMMEDIATE",
        timeout=20,
        # A connection's cache is emptied whenever another writes, so a large one would mostly lie unused.
        init_command="PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA cache_size=-512",
    )
else:
    DATABASES["default"]["ENGINE"] = "reach_core.postgresql"
    # A server that vanishes without closing its connections is noticed in about ten seconds.
    _options.update(
        {
            "connect_timeout": 2,
            "keepalives_idle": 4,
            "keepalives_interval": 2,
            "keepalives_count": 3,
            "tcp_user_timeout": 10_000,
            **_options,
        }
    )
    # Under ASGI each request has its own thread, so persistent connections would leak. A pool does not.
    _options["pool"] = {"min_size": 1, "max_size": env.int("REACH_DATABASE_POOL_SIZE", 10)}

# DRF and Unfold load this if they can, and psycopg with it. Nothing here uses it, and it costs 10 MB on SQLite.
sys.modules.setdefault("django.contrib.postgres", None)  # type: ignore[arg-type]

DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

REDIS_URL = env("REDIS_URL", _redis, "") or f"unix://{quote(str(data_folder.redis_socket()))}"
REACH_REDIS_MEMORY_MB = env.int("REACH_REDIS_MEMORY_MB", 512)  # Of the Redis that `reach up` starts.

RQ_QUEUES = {"default": {"URL": REDIS_URL, "SERIALIZER": "rq.serializers.JSONSerializer"}}
RQ = {"COMMIT_MODE": "auto"}
RQ_SHOW_ADMIN_LINK = False

# The pings of the health check find a subscription whose server has vanished.
_layer_redis = {"address": REDIS_URL, "socket_connect_timeout": 1, "socket_timeout": 5, "health_check_interval": 30}
CHANNEL_LAYERS = {
    "default": {
        "BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer",
        "CONFIG": {"hosts": [_layer_redis], "prefix": "reach:"},
    }
}
