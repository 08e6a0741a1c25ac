"""Encrypts every stored secret again with the current key."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from django.apps import apps
from django.db import models

from reach_core.crypto import UnreadableSecret
from reach_core.fields import Secret, SecretField


@dataclass(slots=True)
class Rotation:
    rotated: int = 0
    unreadable: list[str] = field(default_factory=list)


def rotate() -> Rotation:
    """Safe while the server runs: a secret that changes meanwhile is already under the current key."""
    done = Rotation()
    for model, name in _secret_columns():
        rows = model._base_manager
        for pk, secret in list(rows.exclude(**{name: Secret()}).values_list("pk", name)):
            try:
                again = Secret.of(secret.reveal())
            except UnreadableSecret:
                done.unreadable.append(f"{name} of {model._meta.verbose_name} {rows.filter(pk=pk).first()} ({pk})")
            else:
                done.rotated += rows.filter(pk=pk, **{name: secret}).update(**{name: again})
    return done


def _secret_columns() -> Iterator[tuple[type[models.Model], str]]:
    for model in apps.get_models():
        for column in model._meta.local_fields:
            if isinstance(column, SecretField):
                yield model, column.name
