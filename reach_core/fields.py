"""Model fields that behave the same on SQLite and PostgreSQL."""

from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.db import models

from reach_core import crypto, jsonio, shapes
from reach_core.errors import InvalidRequest


class JSONText(models.Field):
    """JSON kept as text: `jsonb` would refuse NUL, reorder keys and rewrite numbers.

    `shape` is a msgspec type that validation checks. The value stays plain data.
    """

    empty_strings_allowed = False

    def __init__(self, *args: Any, shape: Any = None, **kwargs: Any) -> None:
        self.shape = shape
        super().__init__(*args, **kwargs)

    def get_internal_type(self) -> str:
        return "TextField"

    def from_db_value(self, value: str | None, expression: Any, connection: Any) -> Any:
        return None if value is None else jsonio.loads(value)

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None else jsonio.dumps(value).decode()

    def value_to_string(self, obj: models.Model) -> Any:
        return self.value_from_object(obj)

    def pre_save(self, model_instance: models.Model, add: bool) -> Any:
        # A form gives None for a box left empty.
        if getattr(model_instance, self.attname) is None and not self.null:
            setattr(model_instance, self.attname, self.get_default())
        return super().pre_save(model_instance, add)

    def validate(self, value: Any, model_instance: models.Model | None) -> None:
        super().validate(value, model_instance)
        if self.shape is not None:
            try:
                shapes.convert(value, self.shape)
            except InvalidRequest as error:
                raise ValidationError(error.message) from None

    def formfield(self, form_class: Any = None, choices_form_class: Any = None, **kwargs: Any) -> Any:
        return super().formfield(form_class=form_class or forms.JSONField, **kwargs)


class Secret:
    """An encrypted value. It shows as dots, and is decrypted only by `reveal`."""

    __slots__ = ("_plain", "stored")

    def __init__(self, stored: str = "") -> None:
        self.stored = stored
        self._plain: str | None = None if stored else ""

    @classmethod
    def of(cls, plain: str) -> "Secret":
        return cls(crypto.encrypt(plain) if plain else "")

    def reveal(self) -> str:
        if self._plain is None:
            self._plain = crypto.decrypt(self.stored)
        return self._plain

    def __bool__(self) -> bool:
        return bool(self.stored)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Secret) and self.stored == other.stored

    def __hash__(self) -> int:
        return hash(self.stored)

    def __repr__(self) -> str:
        return "••••••••" if self else ""


class _SecretAttribute(models.query_utils.DeferredAttribute):
    def __set__(self, instance: models.Model, value: Secret | str | None) -> None:
        instance.__dict__[self.field.attname] = value if isinstance(value, Secret) else Secret.of(value or "")


class SecretField(models.Field):
    """Assign plain text, and read a `Secret`. Its form field is write-only: left empty, it keeps the value."""

    descriptor_class = _SecretAttribute
    _pyi_private_set_type: Secret | str
    _pyi_private_get_type: Secret

    def get_internal_type(self) -> str:
        return "TextField"

    def from_db_value(self, value: str | None, expression: Any, connection: Any) -> Secret:
        return Secret(value or "")

    def get_prep_value(self, value: Any) -> str:
        return (value if isinstance(value, Secret) else Secret.of(value)).stored

    def value_to_string(self, obj: models.Model) -> Any:
        return {"encrypted": getattr(obj, self.attname).stored}

    def to_python(self, value: Any) -> Any:
        return Secret(value["encrypted"]) if isinstance(value, dict) else value

    def save_form_data(self, instance: models.Model, data: str) -> None:
        if data:
            setattr(instance, self.name, data)

    def formfield(self, form_class: Any = None, choices_form_class: Any = None, **kwargs: Any) -> Any:
        kwargs.setdefault("widget", forms.PasswordInput(attrs={"autocomplete": "new-password"}))
        return super().formfield(**{**kwargs, "required": False})
