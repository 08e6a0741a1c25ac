"""Django itself, the API and the limits that apply to every request."""

from ipaddress import ip_network

from reach_site import data_folder
from reach_site.settings.console import CONSOLE_APPS
from reach_site.settings.environment import env

DEBUG = False
SECRET_KEY = env.str("REACH_SECRET_KEY", "") or data_folder.secret_key()
SECRET_KEY_FALLBACKS = env.list("REACH_OLD_SECRET_KEYS", default=[])
ALLOWED_HOSTS = env.list("REACH_ALLOWED_HOSTS", default=["127.0.0.1", "localhost", "[::1]"])

# Where people and outside systems reach this server, for links in messages. `reach up` fills it in.
REACH_PUBLIC_URL = env.str("REACH_PUBLIC_URL", "http://127.0.0.1:8000").rstrip("/")
REACH_WEBHOOK_ALLOW_NETWORKS = [
    ip_network(network, strict=False)
    for network in env.str("REACH_WEBHOOK_ALLOW_NETWORKS", "").replace(",", " ").split()
]
REACH_MAX_BODY_BYTES = DATA_UPLOAD_MAX_MEMORY_SIZE = env.int("REACH_MAX_BODY_BYTES", 16_000_000)
REACH_MAX_JSON_DEPTH = 128

INSTALLED_APPS = [
    *CONSOLE_APPS,
    "reach_site",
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
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": env.str("REACH_LOG_LEVEL", "INFO").upper()},
    "loggers": {
        "django": {"handlers": [], "level": "WARNING"},
        "django.request": {"level": "ERROR"},
        # These log whole URLs, which can hold secrets.
        **{name: {"level": "WARNING"} for name in ("httpx", "httpx2", "mcp")},
        **{name: {"level": "WARNING"} for name in ("rq", "uvicorn")},
    },
}
