"""Where the bulk of a reply lies: the one list, object or text that offsets count through."""

import itertools
from dataclasses import dataclass
from typing import Any

from gateway.replies.omissions import Path
from reach_core import jsonio

_MAX_DEPTH = 30
_MAX_WIDTH = 200  # A wider object is itself the bulk.
_UNITS: dict[type, str] = {list: "records", dict: "fields", str: "characters"}


@dataclass(slots=True)
class Bulk:
    path: Path
    members: Any
    envelope: Any  # The reply with the bulk emptied.

    @property
    def unit(self) -> str:
        return _UNITS[type(self.members)]

    def window(self, start: int, count: int) -> Any:
        if type(self.members) is dict:
            return dict(itertools.islice(self.members.items(), start, start + count))
        return self.members[start : start + count]


def has_members(value: Any) -> bool:
    return type(value) in _UNITS and len(value) > 0


def locate(value: Any, size: int) -> Bulk:
    """Go down for as long as one child is more than half of its parent. `size` is the value's, as JSON."""
    path: Path = ()
    node = value
    while len(path) < _MAX_DEPTH:
        step: str | int
        if type(node) is list and len(node) == 1 and has_members(node[0]):
            step = 0
        elif type(node) is dict and len(node) <= _MAX_WIDTH and (largest := _largest(node, size)):
            step, size = largest
        else:
            break
        path, node = (*path, step), node[step]
    return Bulk(path, node, graft(value, path, type(node)()))


def _largest(node: dict[str, Any], size: int) -> tuple[str, int] | None:
    """The likeliest child is not encoded: its size is what the others leave."""
    keys = [key for key, child in node.items() if has_members(child)]
    if not keys:
        return None
    likeliest = max(keys, key=lambda key: len(node[key]) * (1 if type(node[key]) is str else 500))
    sizes = {key: len(jsonio.dumps(child)) for key, child in node.items() if key != likeliest}
    sizes[likeliest] = size - sum(sizes.values()) - len(jsonio.dumps(list(node)))
    key = max(keys, key=sizes.__getitem__)
    return (key, sizes[key]) if sizes[key] * 2 > size else None


def graft(envelope: Any, path: Path, members: Any) -> Any:
    """A copy of the envelope with `members` at `path`. What the envelope lacks of the path is made."""
    if not path:
        return members
    step, rest = path[0], path[1:]
    if isinstance(step, str):
        above = envelope if type(envelope) is dict else {}
        return {**above, step: graft(above.get(step), rest, members)}
    return [graft(envelope[0] if envelope else None, rest, members)]
