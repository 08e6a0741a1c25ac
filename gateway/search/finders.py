"""Each shelf of tools is indexed once. A caller's finder is only a choice of places in two such indexes."""

import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from gateway.arguments import visible_schema
from gateway.catalogue import Catalogue, Shelf
from gateway.search.index import Index, document, rank
from registry.models import Tool

# One thread, so that callers who arrive together share one build.
BUILDER = ThreadPoolExecutor(max_workers=1, thread_name_prefix="reach-search")

_indexes: weakref.WeakKeyDictionary[Shelf, Index] = weakref.WeakKeyDictionary()
_finders: weakref.WeakKeyDictionary[Catalogue, "Finder"] = weakref.WeakKeyDictionary()
# By their text, so that a change to one tenant's tool does not rebuild the shared index.
_by_text: weakref.WeakValueDictionary[int, Index] = weakref.WeakValueDictionary()
_latest_shared: list[Index] = []


def _index(shelf: Shelf) -> Index:
    if shelf not in _indexes:
        documents = tuple(document(tool.name, tool.description, visible_schema(tool)) for tool in shelf.enabled)
        digest = hash(documents)
        _indexes[shelf] = _by_text[digest] = _by_text.get(digest) or Index(documents)
    return _indexes[shelf]


class Finder:
    def __init__(self, catalogue: Catalogue) -> None:
        self._indexes = [_index(shelf) for shelf in catalogue.shelves]
        _latest_shared[:] = self._indexes[-1:]
        self._tools = [tool for shelf in catalogue.shelves for tool in shelf.enabled]
        self._allowed = np.flatnonzero([tool.pk in catalogue.by_pk for tool in self._tools])
        self._shelves = catalogue.shelves
        self._by_pk = catalogue.by_pk

    def find(self, query: str, limit: int) -> list[Tool]:
        found = [self._tools[place] for place in rank(self._indexes, self._allowed, query, limit)]
        for shelf in self._shelves:
            if (named := shelf.tools.get(query.strip())) and named.pk in self._by_pk:
                return [named, *(tool for tool in found if tool is not named)][:limit]
        return found


def ready(catalogue: Catalogue) -> Finder | None:
    return _finders.get(catalogue)


def of(catalogue: Catalogue) -> Finder:
    if catalogue not in _finders:
        _finders[catalogue] = Finder(catalogue)
    return _finders[catalogue]
