"""Form fields for the registry's JSON and list values."""

import json
import re
from typing import Any

from django import forms
from django.conf import settings
from django.core.exceptions import ValidationError
from django.forms.fields import InvalidJSONInput

from reach_core import jsonio
from reach_site.console.templatetags.console import indented


class JSONBox(forms.JSONField):
    """Indents its value, and says where a mistake is."""

    widget = forms.Textarea(attrs={"class": "mono", "rows": 3, "spellcheck": "false"})

    def to_python(self, value: Any) -> Any:
        if not value or not value.strip():
            return None
        try:
            parsed = jsonio.loads(value)
        except ValueError as error:
            raise ValidationError(f"This is not valid JSON. {_reason(value) or error}") from None
        if jsonio.deeper_than(parsed, settings.REACH_MAX_JSON_DEPTH):
            raise ValidationError(f"This nests more than {settings.REACH_MAX_JSON_DEPTH} levels.")
        return parsed

    def has_changed(self, initial: Any, data: Any) -> bool:
        try:
            return jsonio.dumps(initial) != jsonio.dumps(self.to_python(data))
        except ValidationError:
            return True

    def bound_data(self, data: Any, initial: Any) -> Any:
        return InvalidJSONInput(data or "")  # Shown again exactly as it was typed.

    def prepare_value(self, value: Any) -> str:
        if value is None or isinstance(value, InvalidJSONInput):
            return value or ""
        return "".join(indented(value)).encode(errors="backslashreplace").decode()


def _reason(text: str) -> str | None:
    """The standard library's message, which has the line and column."""
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        return f"{error.msg}: line {error.lineno}, column {error.colno}."
    except (RecursionError, ValueError):
        pass
    return None


class Lines(forms.Field):
    """A list of words, one a line or separated by commas. A JSON list is for words that hold a comma."""

    widget = forms.Textarea(attrs={"class": "mono", "rows": 2, "placeholder": "One a line", "spellcheck": "false"})
    _SEPARATOR = re.compile(r"[\r\n,，、]")

    def to_python(self, value: Any) -> list[str]:
        text = (value or "").strip()
        if not re.match(r'\[\s*("|\]$)', text):
            return [word for part in self._SEPARATOR.split(text) if (word := part.strip())]
        words = JSONBox().to_python(text)
        if not all(isinstance(word, str) for word in words):
            raise ValidationError("Every item must be text.")
        return words

    def prepare_value(self, value: Any) -> str:
        if not isinstance(value, list):
            return value
        lines = "\n".join(value)
        return json.dumps(value, ensure_ascii=False) if any(map(self._SEPARATOR.search, value)) else lines
