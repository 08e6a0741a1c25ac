"""Checks of an installation. Each finding says what is wrong and what to do. Nothing is changed."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from typing import Any, Literal
from urllib.parse import urlsplit

from django.apps import apps
from django.conf import settings
from django.contrib.auth.models import User
from django.core import checks
from django.db import connection
from redis import RedisError, ResponseError
from rq import Worker

from reach_core import crypto, jobs, outbound, redis, runtime
from reach_core.fields import SecretField
from reach_core.shapes import did_you_mean
from reach_site import data_folder, database
from reach_site.launch import redis_program
from reach_site.settings.environment import env
from registry.models import Credential, Tool

Finding = tuple[Literal["ok", "warning", "problem"], str]

_LOW_DISK_BYTES = 1_000_000_000
_SECRETS_SAMPLED = 500
# Read by the SDK, the demo or the tests, which may share a shell with the server.
_NOT_THE_SERVERS = (
    "REACH_DATA_DIR",
    "REACH_URL",
    "REACH_KEY",
    "REACH_AGENT_KEY",
    "REACH_CORPUS",
    "REACH_TEST_",
    "REACH_DEMO_",
)


def examine() -> Iterator[Finding]:
    yield from _settings()
    yield from _data_folder()
    yield from _database()
    yield from _redis()
    yield from _public_url()


def _settings() -> Iterator[Finding]:
    for name in sorted(os.environ.keys() - env.known):
        if name.startswith("REACH_") and not name.startswith(_NOT_THE_SERVERS):
            # Without the common prefix, which would make any two names look alike.
            hint = did_you_mean(name[6:], (known[6:] for known in env.known if known.startswith("REACH_")))
            if hint:
                yield "warning", f"{name} is not a setting of the server.{hint.replace('`', '`REACH_', 1)}"
    if len(settings.SECRET_KEY) < 32:
        yield "problem", "REACH_SECRET_KEY is short enough to guess. Make a new one with `openssl rand -base64 48`."
    if env.str("DATABASE_URL", "") and env.str("REDIS_URL", "") and not env.str("REACH_SECRET_KEY", ""):
        yield "warning", "The secret key is in this machine's data folder. Other machines need it as REACH_SECRET_KEY."
    if any(network.prefixlen == 0 for network in settings.REACH_WEBHOOK_ALLOW_NETWORKS):
        yield (
            "warning",
            "REACH_WEBHOOK_ALLOW_NETWORKS lets tenants' URLs reach every address. List only what they need.",
        )
    for message in checks.run_checks(include_deployment_checks=settings.REACH_PUBLIC_URL.startswith("https:")):
        if message.is_serious(checks.WARNING) and not message.is_silenced():
            yield "problem" if message.is_serious() else "warning", f"{message.msg} ({message.id})"


def _data_folder() -> Iterator[Finding]:
    folder = data_folder.location()
    if not folder.exists():  # Settings name every store and the key.
        return
    if folder.stat().st_mode & 0o077:
        yield "warning", f"Other users can list {folder}. Give REACH_DATA_DIR a folder of its own."
    free = shutil.disk_usage(folder).free
    yield "warning" if free < _LOW_DISK_BYTES else "ok", f"The data folder is {folder}, with {free / 1e9:.1f} GB free."


def _database() -> Iterator[Finding]:
    try:
        database.connect()
    except database.DatabaseUnusable as error:
        yield "problem", error.message
        return
    yield "ok", f"{connection.display_name} {'.'.join(map(str, connection.get_database_version()))} answers."
    if connection.vendor == "postgresql":
        yield from _postgresql()
    if pending := database.pending_migrations():
        yield "problem", f"{len(pending)} migrations have not been applied. Run `reach up` or `reach migrate`."
        return
    if not User.objects.filter(is_superuser=True, is_active=True).exists():
        yield "warning", "There is no operator who can sign in. Run `reach createsuperuser`."
    yield from _stored_secrets()
    wanted = set(Tool.objects.filter(enabled=True).exclude(credential="").values_list("credential", flat=True))
    known = set(Credential.objects.values_list("name", flat=True))
    for name in sorted(wanted - known):
        yield "warning", f"Tools use the credential `{name}`, which nobody has added.{did_you_mean(name, known)}"


def _postgresql() -> Iterator[Finding]:
    with connection.cursor() as cursor:
        cursor.execute("SELECT name, setting FROM pg_settings")
        values = dict(cursor.fetchall())
    if values["server_encoding"] != "UTF8":
        yield "problem", f"The database's encoding is {values['server_encoding']}. Create it with ENCODING 'UTF8'."
    for name in ("fsync", "synchronous_commit"):
        if values[name] == "off":
            yield "warning", f"PostgreSQL has {name} off, so a crash can lose tasks that were acknowledged."
    if 2 * connection.settings_dict["OPTIONS"]["pool"]["max_size"] > int(values["max_connections"]):
        yield "warning", "Two processes can use up PostgreSQL's max_connections. Lower REACH_DATABASE_POOL_SIZE."
    with _second_client() as other:
        if _sessions(connection) & _sessions(other):
            yield "problem", "DATABASE_URL names a pooler that shares sessions. Set its pool_mode to session."


def _second_client() -> Any:
    return connection.Database.connect(**connection.get_connection_params(), autocommit=True)  # type: ignore[attr-defined]


def _sessions(client: Any) -> set[int]:
    """Behind a pooler in transaction mode, clients take turns on the same ones."""
    seen = set()
    with client.cursor() as cursor:
        for _ in range(10):
            cursor.execute("SELECT pg_backend_pid()")
            seen.add(cursor.fetchone()[0])
    return seen


def _stored_secrets() -> Iterator[Finding]:
    for model in apps.get_models():
        names = [field.name for field in model._meta.fields if isinstance(field, SecretField) and field.editable]
        for row in model._base_manager.order_by("pk").values_list(*names)[:_SECRETS_SAMPLED] if names else ():
            try:
                for secret in row:
                    secret.reveal()
            except crypto.UnreadableSecret as error:
                yield "problem", error.message
                return
    yield "ok", "The secret key opens the stored secrets."


def _redis() -> Iterator[Finding]:
    client = redis.sync_client()
    try:
        client.ping()
    except RedisError as error:
        if env.str("REDIS_URL", ""):
            yield "problem", f"Cannot use Redis at REDIS_URL: {error}"
        else:
            program = redis_program.find() or "a Valkey that it installs"
            yield "problem", f"Redis is not running. `reach up` starts {program}. Otherwise, set REDIS_URL."
        return
    yield "ok", "Redis answers."
    with contextlib.suppress(ResponseError):  # A hosted Redis may keep INFO to itself.
        info = client.info()
        if info.get("cluster_enabled"):
            yield "problem", "Redis runs as a cluster, which is not supported. Use a single primary."
        if info.get("role") == "slave":
            yield "problem", "REDIS_URL names a read-only replica. Name the primary."
        if info.get("maxmemory") and info.get("maxmemory_policy", "").startswith("allkeys"):
            yield "warning", "Redis may evict the job queue. Set its maxmemory-policy to volatile-lru."
    if workers := Worker.count(queue=jobs.queue()):
        yield "ok", f"Workers registered: {workers}."
    else:
        yield "problem", "No worker is running, so nothing is routed or delivered. Start `reach worker`."


def _public_url() -> Iterator[Finding]:
    if not env.str("REACH_PUBLIC_URL", ""):
        return
    url = settings.REACH_PUBLIC_URL
    if url.startswith("http:") and urlsplit(url).hostname not in ("127.0.0.1", "localhost", "::1"):
        yield "warning", f"{url} is not HTTPS, so keys and passwords cross the network in the clear."
    try:
        status = runtime.run(_status_of(f"{url}/readyz"))
    except outbound.OutboundError as error:
        yield "problem", f"REACH_PUBLIC_URL does not answer from here: {error.message}"
    else:
        yield "ok" if status == 200 else "problem", f"{url}/readyz answers {status}."


async def _status_of(url: str) -> int:
    return (await outbound.send(outbound.Request("GET", url), seconds=5)).status
