"""Which fields of a kind of record to show in a given number of tokens, judged from a few samples."""

import itertools
from dataclasses import dataclass
from typing import Any

from gateway.replies import fields
from gateway.replies.tokens import count_tokens
from reach_core import jsonio

# Key -> the plan of a nested object, or the most tokens that the value may take.
Plan = dict[str, "Plan | int"]
Keys = tuple[str, ...]

_MAX_DEPTH = 4  # Deeper objects, and wider ones, are treated as one value.
_MAX_WIDTH = 150
_LONG_TEXT = 100
_GLIMPSE = 24  # The least of a long text or a list that is worth showing.
_LEAF_ROOM = 60  # For a field that was short in the samples.
_WRAPPERS = frozenset("fields properties attributes metadata data node source _source payload".split())


@dataclass(slots=True)
class _Column:
    keys: Keys
    values: list[Any]
    score: float
    elastic: bool  # Can be shown in part.
    size: int = 0  # Tokens of the whole value.
    room: int = 0  # Tokens granted.


def plan(samples: list[dict[str, Any]], room: int) -> tuple[Plan, dict[Keys, int]]:
    """The plan, and the fields that it leaves out, the most telling first."""
    columns: list[_Column] = []
    unseen: dict[Keys, int] = {}
    _gather(samples, (), 0.0, room, columns, unseen)
    ranked = sorted(columns, key=lambda column: -column.score)
    _grant(ranked, room)

    chosen: Plan = {}
    for column in columns:
        if column.room:
            node: Any = chosen
            for key in column.keys[:-1]:
                node = node.setdefault(key, {})
            node[column.keys[-1]] = column.room if column.elastic else max(column.room * 2, _LEAF_ROOM)
    left_out = {}
    for column in ranked:
        if not column.room:
            node, depth = chosen, 0
            while type(node := node.get(column.keys[depth])) is dict:
                depth += 1
            left_out[column.keys[: depth + 1]] = 1
    return chosen, left_out | unseen


def _gather(
    samples: list[dict[str, Any]], above: Keys, bias: float, room: int, columns: list[_Column], unseen: dict[Keys, int]
) -> None:
    """Add the leaves of these objects. No more keys are read than the room could possibly hold."""
    most = max(room // 3, _MAX_WIDTH)
    if (width := max(map(len, samples))) > most:
        unseen[(*above, "*")] = width - most
    first, others = samples[0], samples[1:]
    keys = dict.fromkeys(itertools.chain.from_iterable(itertools.islice(sample, most) for sample in samples))
    ids = 0
    for key in keys:
        worth = fields.worth(key)
        if worth == fields.NOISE and room < 150 and len(keys) > 8:
            unseen[(*above, key)] = 1
            continue
        values = [sample[key] for sample in samples if key in sample] if others else [first[key]]
        value = values[0] or next(filter(None, values), values[0])
        kind, score = type(value), worth + bias
        if kind is dict and value:
            if len(above) < _MAX_DEPTH and len(value) <= _MAX_WIDTH and len(columns) < most * 2:
                step = 0.5 if key in _WRAPPERS else 1.5 if worth >= 8 else 7 if worth <= 2 else 3.5
                # An object that is most of the record, such as a playlist entry's track, is the record.
                if not above and len(value) > 2 * len(first):
                    step = 0.5
                nested = [value for value in values if type(value) is dict]
                _gather(nested, (*above, key), bias - step, room, columns, unseen)
                continue
            elastic = True
        elif kind is str:
            elastic = any(type(text) is str and len(text) > _LONG_TEXT for text in values)
            if value.startswith(("http://", "https://")):
                elastic, score = False, score - (2 if worth < 10 else 0)
        else:
            elastic = kind is list and bool(value)
        if not value and fields.is_blank(value):
            score -= 8
        elif len(values) > 1 and worth < 9 and values.count(value) == len(values):
            score -= 2.5  # The same in every record, so it tells none apart.
        elif not columns and worth == 4:
            score += 5  # A record's first field, named like `order_id`, is its own id.
        if fields.names_an_id(key) and not (kind is str and "://" in value):
            ids += 1
            # One more id says less than a first name or date.
            if worth == 10 and ids > 2:
                score -= 4
            elif worth < 10 and ids > 1 and key.lower().endswith(("id", "key")):
                score -= 1.5
        elif kind is list and value and type(value[0]) is dict and "name" in value[0]:
            score += 2  # Labels, authors, containers.
        columns.append(_Column((*above, key), values, score, elastic))


def _grant(ranked: list[_Column], room: int) -> None:
    """Telling fields first, then more of the long texts and lists among them, then whatever still fits."""
    opened: set[Keys] = {()}
    left = room - 1

    def offer(column: _Column, floor: int) -> bool:
        nonlocal left
        column.size = column.size or _size(column, room)
        parents = [column.keys[:depth] for depth in range(1, len(column.keys)) if column.keys[:depth] not in opened]
        label = count_tokens(column.keys[-1][:2000]) + 1 + 3 * len(parents)
        granted = (
            min(column.size, _GLIMPSE, max(left - floor - label, _GLIMPSE // 2)) if column.elastic else column.size
        )
        if label + granted > left - floor:
            return False
        left -= label + granted
        column.room = granted
        opened.update(parents)
        return True

    def offer_all(columns: list[_Column], floor: int) -> None:
        misses = 0
        for column in columns:
            if not column.room and not offer(column, 0 if column.score >= 5 else floor):
                misses += 1
                if misses > 8:
                    return

    def stretch() -> None:
        nonlocal left
        wanting = sorted((c for c in ranked if c.elastic and c.room), key=lambda column: column.size)
        for place, column in enumerate(wanting):
            more = max(min(column.size * 3 // 2 - column.room, left // (len(wanting) - place)), 0)
            left -= min(more, max(column.size - column.room, 0))
            column.room += more

    telling = [column for column in ranked if column.score > 1]
    offer_all(telling, room // 3 if room > 100 and any(column.elastic for column in telling) else 0)
    stretch()
    offer_all(ranked, 0)
    stretch()


def _size(column: _Column, room: int) -> int:
    text = jsonio.dumps(column.values)
    if len(text) > 1000 and column.elastic:
        return len(text) // len(column.values) // 3
    return room + 1 if len(text) > room * 40 else max(count_tokens(text) // len(column.values), 1)
