"""Metrics, traces, retention and the rate of requests."""

from urllib.parse import urlsplit

from reach_site.settings.environment import env


def _collector(text: str) -> str:
    url = urlsplit(text)
    if url.scheme not in ("http", "https") or not url.hostname:
        raise ValueError("give the collector's OTLP/HTTP address, such as http://collector:4318")
    return text.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"


def _days(text: str) -> int:
    if not (text.isdecimal() and int(text) <= 10_000):
        raise ValueError("give a whole number of days up to 10000, or 0 to keep everything")
    return int(text)


REACH_METRICS_TOKEN = env.str("REACH_METRICS_TOKEN", "")
REACH_OTLP_ENDPOINT = env("REACH_OTLP_ENDPOINT", _collector, "")
REACH_MAX_REQUESTS_PER_S = env.int("REACH_MAX_REQUESTS_PER_S", 10_000)

REACH_RETENTION_DAYS = env("REACH_RETENTION_DAYS", _days, 30)
REACH_AUDIT_RETENTION_DAYS = env("REACH_AUDIT_RETENTION_DAYS", _days, 0)
REACH_UNDELIVERED_RETENTION_DAYS = env("REACH_UNDELIVERED_RETENTION_DAYS", _days, 0)

REACH_DRAIN_S = env.int("REACH_DRAIN_S", 25)  # How long the work in hand may go on after SIGTERM.
