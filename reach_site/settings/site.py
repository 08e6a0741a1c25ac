"""Django itself, the API and the limits that apply to every request."""

import logging
from ipaddress import IPv4Network, IPv6Network, ip_network
from urllib.parse import SplitResult, urlsplit

from reach_site import data_folder
from reach_site.settings.console import CONSOLE_APPS
from reach_site.settings.environment import env

_LOG_FORMATS = ("json", "text")


def _origin(text: str) -> SplitResult:
    url = urlsplit(text.rstrip("/"))
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0 or any(url[2:]) or url.username:
        raise ValueError("give a scheme and a host with no path, such as https://reach.example.com")
    # As browsers write it in the Origin header.
    return url._replace(netloc=url.netloc.lower().removesuffix(":443" if url.scheme == "https" else ":80"))


def _networks(text: str) -> list[IPv4Network | IPv6Network]:
    return [ip_network(network, strict=False) for network in text.replace(",", " ").split()]


def _log_level(text: str) -> str:
    if text.upper() not in logging.getLevelNamesMapping():
        raise ValueError("choose DEBUG, INFO, WARNING or ERROR")
    return text.upper()


def _log_format(text: str) -> str:
    if text.lower() not in _LOG_FORMATS:
        raise ValueError("choose json or text")
    return text.lower()


DEBUG = False
SECRET_KEY = env.str("REACH_SECRET_KEY", "") or data_folder.secret_key()
SECRET_KEY_FALLBACKS = env.list("REACH_OLD_SECRET_KEYS", default=[])

# Where people and outside systems reach this server. `reach up` fills it in.
_public = env("REACH_PUBLIC_URL", _origin, urlsplit("http://127.0.0.1:8000"))
REACH_PUBLIC_URL = _public.geturl()
ALLOWED_HOSTS = [
    "127.0.0.1",
    "localhost",
    "[::1]",
    _public.netloc.removesuffix(f":{_public.port}"),
    *env.list("REACH_ALLOWED_HOSTS", default=[]),
]
if _public.scheme == "https":
    # A proxy ends TLS, and says so in X-Forwarded-Proto.
    CSRF_TRUSTED_ORIGINS = [REACH_PUBLIC_URL]
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_HOST = _public.netloc
    # The API is treated like its hot routes, which never redirect: agents may call it inside the network.
    SECURE_REDIRECT_EXEMPT = [r"^api/v1/"]
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    # Forcing HTTPS on subdomains, and preloading, are for the domain's owner to decide.
    SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]
# Only these may name the client in X-Forwarded-For.
REACH_TRUSTED_PROXIES = env("REACH_TRUSTED_PROXIES", _networks, _networks("127.0.0.1 ::1"))

REACH_WEBHOOK_ALLOW_NETWORKS = env("REACH_WEBHOOK_ALLOW_NETWORKS", _networks, [])
# `reach up --demo` holds this one port for the demo's webhook receiver. The rest of loopback stays refused.
_demo_port = env.int("REACH_DEMO_RECEIVER_PORT", 0)
REACH_DEMO_RECEIVER = ("127.0.0.1", _demo_port) if _demo_port else None
REACH_MAX_BODY_BYTES = DATA_UPLOAD_MAX_MEMORY_SIZE = env.int("REACH_MAX_BODY_BYTES", 16_000_000)
REACH_MAX_JSON_DEPTH = 128

INSTALLED_APPS = [
    *CONSOLE_APPS,
    "reach_site",
    "reach_site.a2a",
    "reach_site.operations",
    "notify",
    "gateway",
    "dispatch",
    "registry",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.staticfiles",
    "django_rq",
    "rest_framework",
    "drf_spectacular",
    "drf_spectacular_sidecar",
]
ROOT_URLCONF = "reach_site.urls"
APPEND_SLASH = True
TIME_ZONE = "UTC"
USE_I18N = False

REST_FRAMEWORK = {
    # `TenantView` authenticates, in the same way as the hot routes.
    "DEFAULT_AUTHENTICATION_CLASSES": [],
    "DEFAULT_PERMISSION_CLASSES": [],
    "DEFAULT_PARSER_CLASSES": ["reach_core.rest.JSONParser"],
    "DEFAULT_RENDERER_CLASSES": ["reach_core.rest.JSONRenderer"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "reach_core.rest.AlwaysJSON",
    "DEFAULT_PAGINATION_CLASS": "reach_core.rest.NewestFirst",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "reach_core.rest.handle_exception",
    "COERCE_DECIMAL_TO_STRING": False,
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Agent-Reach",
    "VERSION": "1",
    "DESCRIPTION": "Every route takes `Authorization: Bearer TOKEN`: a tenant key, an agent key or a lease.",
    "OAS_VERSION": "3.1.0",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "SERVE_INCLUDE_SCHEMA": False,
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "COMPONENT_SPLIT_REQUEST": True,
    "POSTPROCESSING_HOOKS": ["reach_core.hot.description.add_hot_routes"],
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {name: {"()": f"reach_site.operations.logs.{name.title()}"} for name in _LOG_FORMATS},
    "handlers": {
        "stderr": {"class": "logging.StreamHandler", "formatter": env("REACH_LOG_FORMAT", _log_format, "text")}
    },
    "root": {"handlers": ["stderr"], "level": env("REACH_LOG_LEVEL", _log_level, "INFO")},
    "loggers": {
        "django": {"handlers": [], "level": "WARNING"},
        "django.request": {"level": "ERROR"},
        # These log whole URLs, which can hold secrets.
        **{name: {"level": "WARNING"} for name in ("httpx", "httpx2", "mcp")},
        **{name: {"level": "WARNING"} for name in ("rq", "uvicorn")},
        "channels_redis": {"level": "CRITICAL"},  # While Redis is down, it logs a traceback each second.
    },
}
