"""A real database and a real Redis, emptied after each test."""

import shutil
import subprocess

import pytest
from django.db import connection, transaction

from reach_core import redis, runtime
from reach_site import data_folder
from registry import cache
from tests.support.waiting import eventually

KEPT_TABLES = {"django_migrations", "django_content_type", "auth_permission"}


@pytest.fixture(scope="session")
def redis_server():
    program = shutil.which("valkey-server") or shutil.which("redis-server")
    socket = data_folder.redis_socket()
    command = [program, "--port", "0", "--unixsocket", socket, "--save", "", "--dir", socket.parent]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        eventually(socket.exists)
        yield
        runtime.run(runtime.close())
        process.terminate()


@pytest.fixture
def db(redis_server, django_db_setup, django_db_blocker):
    """Replaces pytest-django's fixture: the product commits, and does so on several threads."""
    django_db_blocker.unblock()
    yield
    runtime.run(runtime.settle(2))
    tables = set(connection.introspection.table_names()) - KEPT_TABLES
    with transaction.atomic(), connection.cursor() as cursor:
        for table in tables:
            cursor.execute(f'DELETE FROM "{table}"')
    redis.sync_client().flushall()
    cache.clear()


@pytest.fixture
def postgresql():
    if connection.vendor != "postgresql":
        pytest.skip("needs PostgreSQL: set REACH_TEST_DATABASE_URL")
