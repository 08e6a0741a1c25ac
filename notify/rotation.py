"""Encrypts again the URLs that tasks, deliveries and chat messages keep inside their JSON."""

from collections.abc import Callable, Iterable
from typing import Any

from django.db import models, transaction
from django.db.models.functions import Cast

from dispatch.models import Task
from gateway.credentials.rotation import Rotation
from notify.models import ChatMessage, Delivery
from reach_core import crypto

_SEALED = ("hidden_url", "webhook")  # In a callback's destination, and in a DingTalk conversation's.
_FERNET_START = '"gAAAAA'
_BATCH = 500
# In the order in which each is copied to the next, so that a copy made meanwhile is not missed.
_COLUMNS: tuple[tuple[type[models.Model], str, Callable[[Any], Iterable[Any]]], ...] = (
    (ChatMessage, "content", lambda content: [content["reply_to"]]),
    (Task, "reply_to", lambda reply_to: reply_to.values()),
    (Delivery, "destination", lambda destination: [destination]),
)


def rotate(done: Rotation) -> None:
    """Ended tasks and deliveries too, since they can be retried and replayed."""
    for model, name, destinations in _COLUMNS:
        holding = model._base_manager.alias(text=Cast(name, models.TextField())).filter(text__contains=_FERNET_START)
        later = holding
        while batch := list(later.order_by("pk").values_list("pk", name)[:_BATCH]):
            with transaction.atomic():
                for pk, value in batch:
                    try:
                        count = sum(map(_reseal, destinations(value)))
                    except crypto.UnreadableSecret:
                        done.unreadable.append(f"{name} of {model._meta.verbose_name} {pk}")
                    else:
                        done.rotated += count and count * holding.filter(pk=pk).update(**{name: value})
            later = holding.filter(pk__gt=batch[-1][0])


def _reseal(destination: Any) -> int:
    keys = [key for key in _SEALED if isinstance(destination, dict) and key in destination]
    for key in keys:
        destination[key] = crypto.encrypt(crypto.decrypt(destination[key]))
    return len(keys)
