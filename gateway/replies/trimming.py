"""Cut a value down to about a number of tokens, keeping its shape and what identifies its records."""

import itertools
from typing import Any

from gateway.replies import columns
from gateway.replies.fields import is_handle
from gateway.replies.omissions import ELLIPSIS, Omissions, Path, key_of
from gateway.replies.tokens import count_tokens, longest_prefix
from reach_core import jsonio

_MAX_DEPTH = 40
_SMALL_RECORD = 45  # Tokens. Such records are shown whole: leaving fields out would gain little.
_BRIEF_RECORD = (30, 64)  # The range of tokens for each record of a list too long to show in full.
_BYTES_PER_TOKEN = 12  # Nothing but padding packs more, so a longer value is not worth counting.
_MAX_SAMPLES = 6


class Trimmer:
    """One attempt at one view. The result is close to the room given; the caller counts it exactly."""

    def __init__(self) -> None:
        self.omitted = Omissions()
        self._plans: dict[tuple[Path, int], columns.Plan] = {}
        self._noted: set[Path] = set()

    def fit(self, value: Any, room: int, path: Path) -> Any:
        kind = type(value)
        if kind is str:
            return self._text(value, room, path)
        if kind not in (dict, list) or not value or _cost(value, room) <= room:
            return value
        return self.cut(value, room, path)

    def cut(self, value: Any, room: int, path: Path) -> Any:
        """For a list or an object that is known not to fit."""
        if len(path) > _MAX_DEPTH or room < 4:
            self.omitted.items[path] += len(value)
            return type(value)()
        if type(value) is list:
            return self._members(value, len(value), room, path)
        if _is_table(value):
            keys = list(itertools.islice(value, room))
            shown = self._members([value[key] for key in keys], len(value), room, path, keys)
            return dict(zip(keys, shown, strict=False))
        return self._project(value, self._plan([value], room, path), path)

    def _text(self, text: str, room: int, path: Path) -> str:
        if (len(text) <= room and text.isascii()) or is_handle(key_of(path), text):
            return text
        if len(prefix := longest_prefix(text, room - 1)) == len(text):
            return text
        # End between words, so that no number or id inside the text is left looking complete.
        if (space := prefix.rfind(" ", -40)) > len(prefix) // 2:
            prefix = prefix[:space]
        self.omitted.characters[path] += len(text) - len(prefix)
        return prefix + ELLIPSIS

    def _members(self, items: list[Any], total: int, room: int, path: Path, keys: list[str] | None = None) -> list[Any]:
        """The first items of a list, or the first values of a table whose keys are given."""
        inside = (*path, None if keys is None else "*")
        reach = min(len(items), max(room // _BRIEF_RECORD[0], 1))
        samples = [items[place] for place in sorted({0, reach // 2, reach - 1})]
        whole = _estimate(samples) // len(samples)
        label = count_tokens(keys[0][:2000]) + 1 if keys else 0
        brief = min(max(whole // 4, _BRIEF_RECORD[0]), _BRIEF_RECORD[1])
        each = min(max(room * 19 // (20 * total) - label, brief), room - label - 2)
        plan = None
        if whole <= min(_SMALL_RECORD, room - 2):
            each = max(each, min(_SMALL_RECORD * 4, room - 2))
        elif all(type(sample) is dict for sample in samples):
            plan = self._plan(_with_unusual(samples, items[:reach]), each, inside)

        shown: list[Any] = []
        left = room - 1
        # Short items are counted many at a time, and one by one only near the end.
        batch = 1 if plan else max(200 // (whole + 1), 1)
        while len(shown) < len(items):
            start = len(shown)
            part = items[start : start + batch]
            if batch == 1:
                part = [self._member(part[0], plan, each, inside)]
            used = _cost([part, keys[start : start + batch]] if keys else part, left) - 1
            if used <= left and (batch == 1 or used <= len(part) * _SMALL_RECORD * 2):
                shown += part
                left -= max(used, 1)
            elif batch > 1:
                batch = 1 if batch < 8 else batch // 4
            elif not shown and each >= 4:
                plan, each = None, each // 2  # A list never shows nothing for want of a tighter cut.
            else:
                break
        if len(shown) < total:
            self.omitted.items[path] += total - len(shown)
        return shown

    def _member(self, item: Any, plan: columns.Plan | None, room: int, path: Path) -> Any:
        if plan and type(item) is dict and (projected := self._project(item, plan, path)):
            return projected
        return self.fit(item, room, path)

    def _plan(self, samples: list[dict[str, Any]], room: int, path: Path) -> columns.Plan:
        plan = self._plans.get((path, room))
        if plan is None or plan.keys().isdisjoint(samples[0]):
            plan, left_out = columns.plan(samples, room)
            self._plans[path, room] = plan
            self.omitted.fields.update({path + keys: count for keys, count in left_out.items()})
        return plan

    def _project(self, record: dict[str, Any], plan: columns.Plan, path: Path) -> dict[str, Any]:
        shown = {}
        for key, rule in plan.items():
            if key not in record:
                continue
            value = record[key]
            kind = type(value)
            if isinstance(rule, dict):
                inside = (*path, key)
                value = self._project(value, rule, inside) if kind is dict else self.fit(value, _SMALL_RECORD, inside)
            elif kind is list or kind is dict or (kind is str and len(value) > rule):
                value = self.fit(value, rule, (*path, key))
            shown[key] = value
        if len(shown) < len(record) and path not in self._noted:
            # The plan has named what it leaves out of its samples, but other records may have more fields.
            self._noted.add(path)
            if (*path, "*") not in self.omitted.fields:
                self.omitted.fields.update({(*path, key): 1 for key in record if key not in shown})
        return shown


def _cost(value: Any, room: int) -> int:
    text = jsonio.dumps(value)
    return len(text) if len(text) > room * _BYTES_PER_TOKEN else count_tokens(text)


def _estimate(value: Any) -> int:
    text = jsonio.dumps(value)
    return count_tokens(text) if len(text) < 1500 else len(text) // 3


def _is_table(value: dict[str, Any]) -> bool:
    """Whether an object is many records of one kind, keyed by their ids."""
    if len(value) < 10:
        return False
    first, *others = itertools.islice(value.values(), 10)
    return type(first) is dict and all(type(other) is dict and other.keys() == first.keys() for other in others)


def _with_unusual(samples: list[dict[str, Any]], records: list[Any]) -> list[dict[str, Any]]:
    """Add records that have fields which the samples lack, such as the one with an `error`."""
    known = set().union(*samples)
    for record in records:
        if len(samples) < _MAX_SAMPLES and type(record) is dict and not known.issuperset(record):
            known.update(record)
            samples = [*samples, record]
    return samples
