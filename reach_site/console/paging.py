"""Pages of a long table, newest first, by primary key: no count and no offset, so the last page is as quick as the first."""

import contextlib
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


def newest(request: HttpRequest, rows: QuerySet[Any], size: int = PAGE_SIZE) -> Page:
    if before := request.GET.get("before"):
        with contextlib.suppress(ValidationError, ValueError):
            rows = rows.filter(pk__lt=before)
    found = list(rows.order_by("-pk")[: size + 1])
    return Page(found[:size], found[size - 1].pk if len(found) > size else None, not before)
