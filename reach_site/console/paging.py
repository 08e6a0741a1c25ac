"""Pages of a long table, newest first, by primary key. With no count or offset, every page is as quick."""

import contextlib
import functools
import operator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import Q, QuerySet
from django.http import HttpRequest

PAGE_SIZE = 50
WINDOW = 20_000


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


def is_rare(model: Any, condition: Q) -> bool:
    """Whether all that meets an indexed condition fits a window, with room for what is added meanwhile."""
    return not model._default_manager.filter(condition).order_by("-pk").values("pk")[WINDOW // 2 : WINDOW // 2 + 1]


def filtered(request: HttpRequest, rows: QuerySet[Any], filters: list[list[Q]]) -> Page:
    """The rows that meet one alternative of each filter. Give the narrowest filter first.

    No index covers a combination, and one that matches nothing would read the whole table. So a page looks
    through a window of the first filter's index, and the next page goes on from where it stopped.
    """
    if not filters:
        return newest(request, rows)
    first, *others = filters
    everything = rows.model._default_manager.order_by("-pk").values_list("pk", flat=True)
    ids: list[Any] = []
    edges: list[Any] = []
    for alternative in first:
        matching = before(request.GET, everything.filter(alternative))
        if others:
            edges += matching[WINDOW - 1 : WINDOW]
            conditions = [functools.reduce(operator.or_, each) for each in others]
            matching = everything.filter(*conditions, pk__in=matching[:WINDOW])
        ids += matching[: PAGE_SIZE + 1]
    edge = max(edges, default=None)
    page = newest(request, rows.filter(pk__in=[pk for pk in ids if edge is None or pk >= edge]))
    page.older = page.older or edge
    return page
