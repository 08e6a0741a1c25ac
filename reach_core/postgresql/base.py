"""Django's PostgreSQL backend, with a pool that tells a busy server from one that is down.

Left alone, the pool makes every caller wait out its whole timeout during an outage, and afterwards hands out the
connections that died in it. And a query to a server that hangs would wait for ever.
"""

import functools
import select
import time
from collections.abc import Callable
from typing import Any, Self, TypeVar

import psycopg
from django.db.backends.postgresql import base
from psycopg.abc import PQGen
from psycopg.errors import ConnectionTimeout
from psycopg_pool import PoolTimeout

T = TypeVar("T")

_PATIENCE = 10  # For a connection, while the server is up and all of them are in use.
_LOOK_EVERY = 0.25
_SILENCE = 2  # A query may take any time, but after each silence this long the server must show that it is alive.
_GLANCE = 0.001  # Even the shortest wait has the pool try to connect again.
# If this machine vanishes, the server frees its locks in half a minute. By default that takes two hours.
_KEEPALIVES = """SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 4;
    SET tcp_user_timeout = 30000"""
# A plan made while a table was small would go on scanning it as it grows.
_PLANNING = "SET plan_cache_mode = force_custom_plan"

_refusal = ""  # Why the latest try to connect failed.
_lent_at = float("-inf")
_hung_at = float("-inf")


class _Connection(psycopg.Connection[Any]):
    opened_at: float
    _connect_again: Callable[[], psycopg.Connection[Any]]

    @classmethod
    def connect(cls, *args: Any, **kwargs: Any) -> Self:
        global _refusal
        try:
            connection = super().connect(*args, **kwargs)
            connection.opened_at = time.monotonic()
            connection._connect_again = functools.partial(psycopg.connect, *args, **kwargs)
            connection.execute(f"{_KEEPALIVES}; {_PLANNING}")
            connection.prepare_threshold = 2  # For `preparing_cursor`. The ORM's cursors never prepare.
        except psycopg.OperationalError as error:
            _refusal = str(error).partition("\n")[0]
            raise
        _refusal = ""
        return connection

    def wait(self, gen: PQGen[T], *args: Any, **kwargs: Any) -> T:
        return super().wait(self._watched(gen), *args, **kwargs)

    def _watched(self, exchange: PQGen[T]) -> PQGen[T]:
        """psycopg resumes an exchange whenever its socket is ready, and ten times a second while it is not."""
        heard_at = time.monotonic()
        try:
            wanted = next(exchange)
            while True:
                if ready := (yield wanted):
                    heard_at = time.monotonic()
                elif time.monotonic() - heard_at > _SILENCE:
                    self._close_if_hung()
                    heard_at = time.monotonic()
                wanted = exchange.send(ready)
        except StopIteration as end:
            return end.value

    def _close_if_hung(self) -> None:
        global _refusal, _hung_at
        try:
            self._connect_again().close()
        except ConnectionTimeout:
            _refusal, _hung_at = "the server does not answer", time.monotonic()
            self.close()
            raise psycopg.OperationalError(_refusal) from None
        except psycopg.OperationalError:
            pass  # A refusal is an answer.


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
            if connection.opened_at > _hung_at and not _was_dropped(connection):
                _lent_at = time.monotonic()
                return connection
            connection.close()
            pool.putconn(connection)
