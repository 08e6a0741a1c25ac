"""The audit log: who changed what, through which door.

Saving or deleting a watched model adds an entry in the same transaction. A door says who is acting with
`acting`; a write that sends no signal reports itself with `record_saves`, and any other deed with `record`.
"""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models, transaction
from django.db.models.signals import post_save, pre_delete, pre_save

from reach_core import jsonio
from reach_core.errors import Conflict
from reach_core.fields import Secret, SecretField
from registry.models.audit import Change

MASK = "••••••••"
_SECRET_NAME = re.compile(r"auth|cookie|key|passw|secret|signature|token(?!s)", re.IGNORECASE)
_QUERY_VALUE = re.compile(r"(?<=[?&])([^=&#]+)=[^&#]*")
_USER_INFO = re.compile(r"(?<=://)[^/]*@")


@dataclass(frozen=True, slots=True)
class _Watch:
    fields: tuple[models.Field, ...]
    hidden: frozenset[str]
    restorable: bool


_watches: dict[type[models.Model], _Watch] = {}
_actor: ContextVar[tuple[str | Callable[[], str], str]] = ContextVar("actor", default=("system", Change.Door.SYSTEM))


@contextlib.contextmanager
def acting(name: str | Callable[[], str], door: str) -> Iterator[None]:
    """Attribute the changes made inside to `name`. A function is asked only if something does change."""
    token = _actor.set((name, door))
    try:
        yield
    finally:
        _actor.reset(token)


def actor() -> tuple[str, str]:
    """Who is acting and through which door, to hand to `acting` on another thread."""
    name, door = _actor.get()
    return name if isinstance(name, str) else name(), door


def watch(
    model: type[models.Model],
    *,
    also: Sequence[str] = (),
    ignore: Sequence[str] = (),
    hidden: Sequence[str] = (),
    restorable: bool = False,
) -> None:
    """Log changes to the editable fields and to those in `also`. Of a `hidden` one, only that it changed."""
    fields = tuple(
        field
        for field in model._meta.concrete_fields
        if (field.editable or field.name in also) and not field.primary_key and field.name not in ignore
    )
    secrets = [field.name for field in fields if isinstance(field, SecretField)]
    _watches[model] = _Watch(fields, frozenset([*hidden, *secrets]), restorable)
    for signal, receiver in ((pre_save, _before_save), (post_save, _after_save), (pre_delete, _before_delete)):
        signal.connect(receiver, sender=model, dispatch_uid="registry.audit")


def record(action: str, instance: models.Model, **details: Any) -> None:
    """Log a deed that is no edit, such as "approved" or "replayed"."""
    _entry(action, instance, {name: [None, value] for name, value in details.items()}).save()


def record_saves(pairs: Iterable[tuple[models.Model | None, models.Model]]) -> None:
    """Log a bulk write from (row before, row after) pairs. Before is None for a new row."""
    entries = (_saved(before, after, _watches[type(after)].fields) for before, after in pairs)
    Change.objects.bulk_create([entry for entry in entries if entry], batch_size=200)


def history(instance: models.Model) -> models.QuerySet[Change]:
    return Change.objects.filter(model=instance._meta.label_lower, object_id=str(instance.pk)).order_by("-pk")


@transaction.atomic
def roll_back(instance: models.Model, change: Change) -> None:
    """Put the row back as it was just before `change`, by undoing that change and every later one."""
    row = type(instance)._default_manager.select_for_update().get(pk=instance.pk)
    fields = {field.attname: field for field in _watches[type(row)].fields}
    for later in history(row).filter(pk__gte=change.pk).exclude(previous=""):
        for name, value in jsonio.loads(later.previous.reveal()).items():
            if name in fields:
                is_number = isinstance(value, float)  # A decimal, which JSON carried.
                setattr(row, name, fields[name].to_python(str(value)) if is_number else value)
    try:
        row.full_clean()
    except ValidationError as error:
        raise Conflict(f"That version is no longer valid: {' '.join(error.messages)}") from None
    row.save()


def _before_save(sender: type[models.Model], instance: Any, update_fields: Any, **unused: Any) -> None:
    stored = instance.pk is not None and _saved_fields(sender, update_fields)
    instance._audit_before = sender._base_manager.filter(pk=instance.pk).first() if stored else None


def _after_save(sender: type[models.Model], instance: Any, update_fields: Any, **unused: Any) -> None:
    before = instance.__dict__.pop("_audit_before", None)
    if (fields := _saved_fields(sender, update_fields)) and (entry := _saved(before, instance, fields)):
        entry.save()


def _before_delete(sender: type[models.Model], instance: models.Model, **unused: Any) -> None:
    fields = {field.name: [_shown(instance, field), None] for field in _set_fields(instance)}
    _entry(Change.Action.DELETED, instance, fields).save()


def _saved_fields(model: type[models.Model], names: frozenset[str] | None) -> list[models.Field]:
    return [field for field in _watches[model].fields if names is None or {field.name, field.attname} & names]


def _set_fields(row: models.Model) -> list[models.Field]:
    return [field for field in _watches[type(row)].fields if _value(row, field) not in (None, "", field.get_default())]


def _saved(before: models.Model | None, after: models.Model, fields: Sequence[models.Field]) -> Change | None:
    if before is None:
        return _entry(
            Change.Action.CREATED, after, {field.name: [None, _shown(after, field)] for field in _set_fields(after)}
        )
    changed = [field for field in fields if _differs(_value(before, field), _value(after, field))]
    if not changed:
        return None
    entry = _entry(
        Change.Action.CHANGED, after, {field.name: [_shown(before, field), _shown(after, field)] for field in changed}
    )
    if _watches[type(after)].restorable:
        kept = {field.attname: _value(before, field) for field in changed if not isinstance(field, SecretField)}
        entry.previous = jsonio.dumps(kept).decode()
    return entry


def _value(row: models.Model, field: models.Field) -> Any:
    value = getattr(row, field.attname)
    return (value or "") if isinstance(value, Secret) else value


def _differs(before: Any, after: Any) -> bool:
    if isinstance(before, dict | list):  # Python holds 1 and True equal, and JSON does not.
        return jsonio.dumps(before, sort_keys=True) != jsonio.dumps(after, sort_keys=True)
    return bool(before != after)


def _shown(row: models.Model, field: models.Field) -> Any:
    value = _value(row, field)
    if field.name in _watches[type(row)].hidden:
        return MASK if value else None
    if field.is_relation and value is not None:
        return str(getattr(row, field.name))
    # In a schema, a name such as `password` is a field's.
    return value if field.name.endswith("_schema") else masked(value)


def masked(value: Any) -> Any:
    """Without what looks like a secret. People paste them into fields that are not meant for them."""
    if isinstance(value, str) and re.match(r"\w+://", value):
        return _QUERY_VALUE.sub(rf"\1={MASK}", _USER_INFO.sub(f"{MASK}@", value))
    if isinstance(value, dict):
        return {
            name: MASK if isinstance(item, str) and _SECRET_NAME.search(name) else masked(item)
            for name, item in value.items()
        }
    return [masked(item) for item in value] if isinstance(value, list) else value


def _entry(action: str, instance: models.Model, fields: dict[str, Any]) -> Change:
    name, door = actor()
    label = instance._meta.label_lower
    return Change(
        actor=name[:200],
        door=door,
        action=action,
        model=label,
        object_id=str(instance.pk),
        object_name=str(instance)[:200],
        tenant_id=instance.pk if label == "registry.tenant" else getattr(instance, "tenant_id", None),
        fields=fields,
    )
