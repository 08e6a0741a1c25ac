"""Pages of a long table, newest first, by primary key. With no count or offset, every page is as quick."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import HttpRequest

PAGE_SIZE = 50


@dataclass
class Page:
    rows: list[Any]
    older: Any  # The `before` of the next page, if there is one.
    is_first: bool


def before(query: Mapping[str, Any], rows: QuerySet[Any]) -> QuerySet[Any]:
    with contextlib.suppress(KeyError, ValidationError, ValueError):
        return rows.filter(pk__lt=query["before"])
    return rows


def newest(request: HttpRequest, rows: QuerySet[Any], size: int = PAGE_SIZE) -> Page:
    found = list(before(request.GET, rows).order_by("-pk")[: size + 1])
    return Page(found[:size], found[size - 1].pk if len(found) > size else None, "before" not in request.GET)
