"""Probes."""

from django.db import connection

from reach_core import db, redis
from reach_core.hot import Response, hot


@hot("GET", "/healthz", tokens=())
async def alive() -> Response:
    return Response({"status": "ok"})


@hot("GET", "/readyz", tokens=())
async def ready() -> Response:
    await db.run(_ask_database)
    await redis.async_client().ping()
    return Response({"status": "ok"})


def _ask_database() -> None:
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")
