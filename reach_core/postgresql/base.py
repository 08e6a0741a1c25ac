"""Django's PostgreSQL backend, with a pool that tells a busy server from one that is down.

Left alone, the pool makes every caller wait out its whole timeout during an outage, and afterwards hands out the
connections that died in it.
"""

import select
import time
from typing import Any, Self

import psycopg
from django.db.backends.postgresql import base
from psycopg_pool import PoolTimeout

_PATIENCE = 10  # For a connection, while the server is up and all of them are in use.
_LOOK_EVERY = 0.25
_GLANCE = 0.001  # Even the shortest wait has the pool try to connect again.
# If this machine vanishes, the server frees its locks in half a minute. By default that takes two hours.
_KEEPALIVES = """SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 4;
    SET tcp_user_timeout = 30000"""
# A plan made while a table was small would go on scanning it as it grows.
_PLANNING = "SET plan_cache_mode = force_custom_plan"

_refusal = ""  # Why the latest try to connect failed.
_lent_at = float("-inf")


class _Connection(psycopg.Connection[Any]):
    @classmethod
    def connect(cls, *args: Any, **kwargs: Any) -> Self:
        global _refusal
        try:
            connection = super().connect(*args, **kwargs)
            connection.execute(f"{_KEEPALIVES}; {_PLANNING}")
            connection.prepare_threshold = 2  # For `preparing_cursor`. The ORM's cursors never prepare.
        except psycopg.OperationalError as error:
            _refusal = str(error).partition("\n")[0]
            raise
        _refusal = ""
        return connection


def _is_down() -> bool:
    """A server at its limit of connections refuses new ones too, but those that the pool has keep coming round."""
    return bool(_refusal) and time.monotonic() - _lent_at > _LOOK_EVERY


def _was_dropped(connection: psycopg.Connection[Any]) -> bool:
    """All that a server says on an idle connection is goodbye, so this needs no round trip."""
    socket = select.poll()
    socket.register(connection.fileno(), select.POLLIN)
    return bool(socket.poll(0))


class DatabaseWrapper(base.DatabaseWrapper):
    def __init__(self, settings_dict: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        if pool := settings_dict["OPTIONS"].get("pool"):
            # The pool's own tries back off for minutes. Ended early, they start afresh with the next caller.
            pool.update(connection_class=_Connection, reconnect_timeout=0.5)
        super().__init__(settings_dict, *args, **kwargs)

    def preparing_cursor(self) -> Any:
        self.ensure_connection()
        return self._prepare_cursor(psycopg.Cursor(self.connection))  # type: ignore[attr-defined]

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        global _lent_at
        if not (pool := self.pool):
            return super().get_new_connection(conn_params)
        ends = time.monotonic() + _PATIENCE
        while True:
            pool.timeout = _GLANCE if _is_down() else _LOOK_EVERY
            try:
                connection = super().get_new_connection(conn_params)
            except PoolTimeout:
                if _is_down() or time.monotonic() > ends:
                    raise PoolTimeout(_refusal or f"no connection came free in {_PATIENCE} s") from None
                continue
            if not _was_dropped(connection):
                _lent_at = time.monotonic()
                return connection
            connection.close()
            pool.putconn(connection)
