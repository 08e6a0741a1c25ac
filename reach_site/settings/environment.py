"""Reads settings from the environment. A bad value is an error that names its variable."""

import math
import os
from typing import Any

import environ
from django.core.exceptions import ImproperlyConfigured

_BOOLEANS = {**dict.fromkeys(("1", "true", "yes", "on"), True), **dict.fromkeys(("0", "false", "no", "off"), False)}
_WANTED = {int: "a whole number, 0 or more", float: "a number, 0 or more", bool: "true or false"}


class _Env(environ.Env):
    """django-environ alone reads `1e3` as 13, a misspelt `true` as false, and `$x` as another variable."""

    known: set[str] = set()

    def get_value(self, var: str, cast: Any = None, default: Any = environ.Env.NOTSET, **options: Any) -> Any:
        self.known.add(var)
        text = os.environ.get(var, "").strip()
        if not text:
            if default is self.NOTSET:
                raise ImproperlyConfigured(f"Set {var}.")
            return default
        try:
            return self._parse(text, cast)
        except (ValueError, KeyError) as error:
            reason = f"must be {_WANTED[cast]}, not `{text}`" if cast in _WANTED else f"is not valid: {error}"
            raise ImproperlyConfigured(f"{var} {reason}.") from None

    def _parse(self, text: str, cast: Any) -> Any:
        if cast is bool:
            return _BOOLEANS[text.lower()]
        if cast in (int, float):
            if not 0 <= (number := cast(text)) < math.inf:
                raise ValueError
            return number
        if cast is list:
            return [item.strip() for item in text.split(",") if item.strip()]
        return self.parse_value(text, cast)


env = _Env()
