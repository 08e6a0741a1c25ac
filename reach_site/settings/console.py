"""The pages: admin, live board and tenant portal."""

from pathlib import Path

from reach_site.settings.environment import env

CONSOLE_APPS = [
    # These two variants load the admin classes only in a process that serves pages.
    "unfold.apps.BasicAppConfig",
    "django.contrib.admin.apps.SimpleAdminConfig",
    "django.contrib.sessions",
    "django.contrib.messages",
    "reach_site.console",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "csp.middleware.CSPMiddleware",
    "servestatic.middleware.ServeStaticMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "reach_site.console.audited.middleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]

# A checkout keeps the templates at its root. The wheel carries them inside this package.
_package = Path(__file__).resolve().parent.parent
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_package / "templates" if (_package / "templates").is_dir() else _package.parent / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]

# Static files are served from the packages that ship them, so there is nothing to collect.
STATIC_URL = "/static/"
SERVESTATIC_USE_FINDERS = True

# The admin's pages add 'unsafe-eval', which unfold's Alpine needs. No other page has it.
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        "script-src": ["'self'"],
        "style-src": ["'self'", "'unsafe-inline'"],
        "img-src": ["'self'", "data:"],
        "object-src": ["'none'"],
        "base-uri": ["'none'"],
        "form-action": ["'self'"],
        "frame-ancestors": ["'none'"],
    }
}

# An import's preview has a box for each of up to 20,000 operations.
DATA_UPLOAD_MAX_NUMBER_FIELDS = 20_100

AUTHENTICATION_BACKENDS = ["reach_site.console.signin.roles.RoleBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 10}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
    {"NAME": "django.contrib.auth.password_validation.UserAttributeSimilarityValidator"},
]
LOGIN_URL = LOGOUT_REDIRECT_URL = "/login/"
LOGIN_REDIRECT_URL = "/"
CSRF_FAILURE_VIEW = "reach_site.console.signin.views.form_expired"
# Cookies ignore ports, so Django's default names would collide with other sites on localhost.
SESSION_COOKIE_NAME = "reach_session"
CSRF_COOKIE_NAME = "reach_csrf"

REACH_OIDC_ISSUER = env.str("REACH_OIDC_ISSUER", "")
REACH_OIDC_CLIENT_ID = env.str("REACH_OIDC_CLIENT_ID", "")
REACH_OIDC_CLIENT_SECRET = env.str("REACH_OIDC_CLIENT_SECRET", "")
REACH_OIDC_NAME = env.str("REACH_OIDC_NAME", "single sign-on")
REACH_OIDC_TRUST_EMAIL = env.bool("REACH_OIDC_TRUST_EMAIL", False)

UNFOLD = {
    "SITE_TITLE": "Agent-Reach",
    "SITE_HEADER": "Agent-Reach",
    "SITE_URL": None,
    "SITE_ICON": f"{STATIC_URL}console/logo.svg",
    "SITE_FAVICONS": [{"rel": "icon", "type": "image/svg+xml", "href": f"{STATIC_URL}console/logo.svg"}],
    "STYLES": [f"{STATIC_URL}console/{name}.css" for name in ("console", "admin")],
    "SCRIPTS": [f"{STATIC_URL}console/console.js"],
    "SHOW_HISTORY": False,
    "SIDEBAR": {"navigation": "reach_site.console.navigation.sidebar"},
}
