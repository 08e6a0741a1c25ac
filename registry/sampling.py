"""A part of a large value, small enough to list its errors. The validator makes them all at once, 1 KB each."""

from itertools import islice
from typing import Any

from reach_core import jsonio

MAX_VALUES = 20_000
MAX_BYTES = 1_000_000
_ITEMS, _CHARS = 1000, 1000

Path = tuple[str, ...]


def is_large(value: Any) -> bool:
    size = len(jsonio.dumps(value))
    return size > MAX_BYTES or (size > 2 * MAX_VALUES and has_many_values(value))


def has_many_values(value: Any) -> bool:
    queue = [value]
    for node in queue:
        if isinstance(node, dict | list):
            queue += islice(node.values() if isinstance(node, dict) else node, MAX_VALUES)
        if len(queue) > MAX_VALUES:
            return True
    return False


def sample(value: Any) -> tuple[Any, set[Path]]:
    """The outermost values and the start of each list, object and text, with the paths of those that were cut."""
    top, cut = [value], set()
    queue: list[tuple[Any, Any, Path]] = [(top, 0, ())]
    for holder, key, path in queue:
        node, room = holder[key], min(_ITEMS, MAX_VALUES - len(queue))
        if isinstance(node, dict):
            holder[key] = part = dict(islice(node.items(), room))
            queue += [(part, name, (*path, name)) for name in part]
        elif isinstance(node, list):
            holder[key] = items = node[:room]
            queue += [(items, index, (*path, str(index))) for index in range(len(items))]
        elif isinstance(node, str):
            holder[key] = node[:_CHARS]
        else:
            continue
        if len(holder[key]) < len(node):
            cut.add(path)
    return top[0], cut
