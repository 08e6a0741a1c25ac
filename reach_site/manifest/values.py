"""One field's value, between a document and a model."""

import re
from decimal import Decimal
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models

from reach_core import jsonio
from reach_core.crypto import UnreadableSecret
from reach_core.fields import JSONText, Secret
from reach_core.shapes import did_you_mean

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_DIGITS = re.compile(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]+)?")
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def read(field: Any, value: Any) -> Any:
    """Raises ValidationError. Django alone would store `[a]` as the text "['a']", and 1.5 as 1."""
    if isinstance(field, JSONText):
        if value in field.empty_values and value != field.get_default():  # Django checks no empty value.
            field.validate(value, None)
            for validator in field.validators:
                validator(value)
        return value
    if isinstance(field, models.BooleanField):
        if (flag := _BOOLEANS.get(str(value).lower())) is None:
            raise ValidationError(f"Expected true or false, not {describe(value)}.")
        return flag
    if isinstance(field, models.IntegerField | models.DecimalField | models.FloatField):
        return _number(field, value)
    text = as_text(value)
    if field.choices and text:
        choices = {str(choice).lower(): choice for choice, _ in field.flatchoices}
        if text.lower() not in choices:
            hint = did_you_mean(text, choices.values())
            raise ValidationError(f"{describe(text)} is not one of: {', '.join(choices.values())}.{hint}")
        return choices[text.lower()]
    return text


def as_text(value: Any) -> str:
    if type(value) is int:  # A document holds a whole number only as it was typed.
        return str(value)
    if not isinstance(value, str):
        raise ValidationError(f"Expected text, not {describe(value)}. If it is text, put it in quotes.")
    if _UNSTORABLE.search(value):
        raise ValidationError("The text holds NUL or half of a surrogate pair.")
    return value


def _number(field: Any, value: Any) -> Any:
    if type(value) not in (int, float) and not (isinstance(value, str) and _DIGITS.fullmatch(value)):
        raise ValidationError(f"Expected a number with no unit, separator or leading zero, not {describe(value)}.")
    number = Decimal(str(value))
    if isinstance(field, models.IntegerField) and number != int(number):
        raise ValidationError(f"Expected a whole number, not {value}.")
    return field.to_python(number)


def describe(value: Any) -> str:
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "a mapping"
    return f"`{jsonio.as_text(value)[:80]}`"


def written(field: Any, value: Any) -> Any:
    if isinstance(field, JSONText) or type(value) in (str, int, float, bool, type(None)):
        return value
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else float(value)
    return str(value)


def same(one: Any, other: Any) -> bool:
    if one is other:
        return True
    if isinstance(one, Secret):
        try:
            return one.reveal() == other.reveal()
        except UnreadableSecret:
            return False
    if isinstance(one, dict | list):  # Python holds 1 and True equal, and JSON does not.
        return jsonio.dumps(one) == jsonio.dumps(other)
    return bool(one == other)
