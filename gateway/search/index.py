"""BM25F over tools' names, descriptions and arguments."""

import collections
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gateway.search.terms import terms

# Name, description, argument names and values, argument descriptions.
Document = tuple[str, str, str, str]

_WEIGHTS = (3.0, 1.0, 0.7, 0.4)
_K1, _B = 1.5, 0.75
_MAX_CHARS = 4000  # Of each part of a document.
_MAX_SCHEMAS = 200


def document(name: str, description: str, schema: Any) -> Document:
    words, sentences = [], []
    for node in _schemas(schema):
        if isinstance(node.get("properties"), dict):
            words += list(node["properties"])
        if isinstance(node.get("enum"), list):
            words += [value for value in node["enum"][:50] if isinstance(value, str)]
        if isinstance(node.get("description"), str):
            sentences.append(node["description"])
    return name, description[:_MAX_CHARS], " ".join(words)[:_MAX_CHARS], " ".join(sentences)[:_MAX_CHARS]


def _schemas(schema: Any) -> Iterator[dict[str, Any]]:
    """The outermost first."""
    queue = [schema]
    for place, node in enumerate(queue):
        if place == _MAX_SCHEMAS:
            return
        if isinstance(node, dict):
            yield node
            for keyword in ("properties", "allOf", "anyOf", "oneOf"):
                inner = node.get(keyword, ())
                queue += inner.values() if isinstance(inner, dict) else inner
            if "items" in node:
                queue.append(node["items"])


class Index:
    """For each term, the documents that hold it and its saturated weight in each."""

    def __init__(self, documents: Sequence[Document]) -> None:
        self.size = len(documents)
        numbers: dict[str, int] = collections.defaultdict(lambda: len(numbers))
        pairs, weights = [], []
        for part, weight in enumerate(_WEIGHTS):
            found = [np.fromiter(map(numbers.__getitem__, terms(texts[part])), np.int64) for texts in documents]
            lengths = np.array(list(map(len, found)), np.int64)
            if lengths.any():
                places = np.repeat(np.arange(self.size), lengths)
                pairs.append(np.concatenate(found) * self.size + places)
                weights.append((weight / (1 - _B + _B * lengths / lengths[lengths > 0].mean()))[places])
        self._numbers = dict(numbers)
        if pairs:
            unique, inverse = np.unique(np.concatenate(pairs), return_inverse=True)
            frequency = np.bincount(inverse, np.concatenate(weights))
            self._weights = (frequency / (frequency + _K1)).astype(np.float32)
            self._places = (unique % self.size).astype(np.int32)
            self._starts = np.searchsorted(unique // self.size, np.arange(len(numbers) + 1))

    def postings(self, term: str) -> tuple[np.ndarray, np.ndarray] | None:
        if (number := self._numbers.get(term)) is None:
            return None
        span = slice(self._starts[number], self._starts[number + 1])
        return self._places[span], self._weights[span]


def rank(indexes: Sequence[Index], allowed: np.ndarray, query: str, limit: int) -> list[int]:
    """The best places in the indexes laid end to end, out of the places `allowed`."""
    size = sum(index.size for index in indexes)
    scores = np.zeros(size, np.float32)
    for term, repeats in collections.Counter(terms(query)).items():
        found, base = [], 0
        for index in indexes:
            if postings := index.postings(term):
                found.append((postings[0] + base, postings[1]))
            base += index.size
        holders = sum(len(places) for places, _ in found)
        rarity = math.log(1 + (size - holders + 0.5) / (holders + 0.5)) * (1 + math.log(repeats))
        for places, weights in found:
            scores[places] += rarity * weights
    matches = allowed[scores[allowed] > 0]
    return matches[np.argsort(-scores[matches], kind="stable")[:limit]].tolist()
