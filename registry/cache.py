"""Per-process caches of what operators configure, so that the hot path reads no rows.

Saving or deleting a watched model changes its revision in the same transaction. Each process compares
revisions about twice a second while it is in use, so a change takes effect everywhere within a second.
"""

import asyncio
import contextlib
import time
import uuid
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar

from django.db import models, transaction
from django.db.models.signals import post_delete, post_save

from reach_core import db, runtime
from reach_core.errors import STORE_DOWN
from registry.models import Revision

P = ParamSpec("P")
T = TypeVar("T")

_CHECK_AFTER = 0.4  # In the background, so that a busy process never waits for the check.
_TRUST_FOR = 0.9
_MAX_ENTRIES = 20_000

_caches: list["Cached[Any, Any]"] = []
_revisions: dict[str, uuid.UUID] = {}
_checked_at = float("-inf")
_checking: asyncio.Task[None] | None = None


class Cached(Generic[P, T]):
    """Await it from async code, or call `sync`. None is never cached. Treat what it returns as read-only."""

    def __init__(self, load: Callable[P, T], watched: set[str]) -> None:
        self._load = load
        self.watched = watched
        self.entries: dict[Any, T] = {}
        self._loading: dict[Any, asyncio.Future[T]] = {}

    async def __call__(self, *args: P.args, **kwargs: P.kwargs) -> T:
        if time.monotonic() - _checked_at > _CHECK_AFTER:
            await _keep_fresh()
        if (found := self.entries.get(args)) is not None:
            return found
        # Requests that miss together share one load.
        loading = self._loading
        if args not in loading:
            loading[args] = asyncio.ensure_future(db.run(self.sync, *args, **kwargs))
            loading[args].add_done_callback(lambda _: loading.pop(args))
        return await asyncio.shield(loading[args])

    def sync(self, *args: P.args, **kwargs: P.kwargs) -> T:
        assert not kwargs, "The positional arguments are the key."
        if time.monotonic() - _checked_at > _CHECK_AFTER:
            refresh()
        # If the cache is cleared during the load, the old value goes into the discarded dict.
        entries = self.entries
        if (found := entries.get(args)) is not None:
            return found
        value = self._load(*args, **kwargs)
        if value is not None:
            if len(entries) >= _MAX_ENTRIES:
                entries.clear()
            entries[args] = value
        return value

    def clear(self) -> None:
        self.entries = {}
        self._loading = {}


def cached(*watched: type[models.Model]) -> Callable[[Callable[P, T]], Cached[P, T]]:
    """Cache a function until one of these models changes. Import its module from the app's `ready`."""
    for model in watched:
        for signal in (post_save, post_delete):
            signal.connect(_on_change, sender=model, dispatch_uid="registry.cache")

    def declare(load: Callable[P, T]) -> Cached[P, T]:
        _caches.append(Cached(load, {model._meta.label for model in watched}))
        return _caches[-1]

    return declare


def changed(model: type[models.Model]) -> None:
    """Call this after a write that sends no signal, such as `update` or `bulk_create`."""
    label = model._meta.label
    Revision.objects.bulk_create(
        [Revision(label, uuid.uuid4())],
        update_conflicts=True,
        unique_fields=["model"],
        update_fields=["value"],
    )
    transaction.on_commit(lambda: _forget({label}))


def _on_change(sender: type[models.Model], **unused: Any) -> None:
    changed(sender)


def _forget(labels: set[str]) -> None:
    for cache in _caches:
        if cache.watched & labels:
            cache.clear()


def refresh() -> None:
    """Compare revisions now. Worth doing before refusing something that may just have been created."""
    global _checked_at, _revisions
    started = time.monotonic()
    current = dict(Revision.objects.values_list("model", "value"))
    _forget({label for label, _ in current.items() ^ _revisions.items()})
    _revisions, _checked_at = current, started


async def _keep_fresh() -> None:
    global _checking
    if _checking is None or _checking.done():
        _checking = runtime.spawn(_refresh_quietly())
    if time.monotonic() - _checked_at > _TRUST_FOR:
        await asyncio.shield(_checking)
        if time.monotonic() - _checked_at > _TRUST_FOR:
            await db.run(refresh)  # Raises if the database is still down: an old answer may be a revoked key.


async def _refresh_quietly() -> None:
    with contextlib.suppress(*STORE_DOWN):
        await db.run(refresh)


def clear() -> None:
    for cache in _caches:
        cache.clear()
