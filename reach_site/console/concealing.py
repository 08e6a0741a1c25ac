"""What a read-only user does not see. Nothing tells a secret from any other part of a path, or any other constant."""

import re
from typing import Any

from django.db import models
from django.http import HttpRequest

from registry.audit import MASK
from registry.tool_rules import TENANT, USER

_URL_FIELDS = frozenset({"endpoint", "url", "address", "token_url", "authorize_url"})
_CONSTANT_FIELDS = frozenset({"headers", "fixed", "oauth_params"})
_URL = re.compile(r"(\w+://)(?:[^/]*@)?([^/?#]*)/?(.*)", re.DOTALL)


def applies_to(request: HttpRequest) -> bool:
    return not request.user.has_perm("registry.change_tool")


def concealed(field: str, value: Any) -> Any:
    """Of a URL its origin, and of constants their names."""
    if value and field in _URL_FIELDS:
        parts = _URL.match(value)
        return f"{parts[1]}{parts[2]}{f'/{MASK}' if parts[3] else ''}" if parts else MASK
    if value and field in _CONSTANT_FIELDS:
        return {name: item if item in (TENANT, USER) else MASK for name, item in value.items()}
    return value


def conceal(row: models.Model) -> None:
    """For a row that will not be saved."""
    for field in (_URL_FIELDS | _CONSTANT_FIELDS) & vars(row).keys():
        setattr(row, field, concealed(field, getattr(row, field)))
