"""The database and Redis."""

from typing import Any
from urllib.parse import quote

from reach_site import data_folder
from reach_site.settings.environment import env

DATABASES: dict[str, dict[str, Any]] = {}
if env.str("DATABASE_URL", ""):
    DATABASES["default"] = env.db_url("DATABASE_URL")
else:
    DATABASES["default"] = {"ENGINE": "sqlite3", "NAME": str(data_folder.prepared() / "reach.sqlite3")}

_options = DATABASES["default"].setdefault("OPTIONS", {})
if DATABASES["default"]["ENGINE"].endswith("sqlite3"):
    DATABASES["default"]["ENGINE"] = "reach_core.sqlite"
    _options.update(
        transaction_mode="IMMEDIATE",
        timeout=20,
        init_command="PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL",
    )
else:
    _options.setdefault("connect_timeout", 2)
    # Under ASGI each request has its own thread, so persistent connections would leak. A pool does not.
    _options["pool"] = {"min_size": 1, "max_size": env.int("REACH_DATABASE_POOL_SIZE", 10), "timeout": 2}

DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

REDIS_URL = env.str("REDIS_URL", "") or f"unix://{quote(str(data_folder.redis_socket()))}"

RQ_QUEUES = {"default": {"URL": REDIS_URL, "SERIALIZER": "rq.serializers.JSONSerializer"}}
RQ = {"COMMIT_MODE": "auto"}
RQ_SHOW_ADMIN_LINK = False

CHANNEL_LAYERS = {
    "default": {
        "BACKEND": "channels_redis.core.RedisChannelLayer",
        # redis-py's default timeout equals the layer's blocking pop, and its default pool is too small.
        "CONFIG": {"hosts": [{"address": REDIS_URL, "socket_timeout": 15, "max_connections": 2000}]},
    }
}
