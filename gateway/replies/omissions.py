"""An account of what a view of a reply leaves out, and the operator's caps on lists and texts."""

import collections
import json
import re
from typing import Any

from gateway.replies.fields import is_handle
from registry.models.tools import TrimRules

# Keys from the top of the reply. An int is a place in a list, and None is every place.
Path = tuple[str | int | None, ...]

ELLIPSIS = "…"
_BARE_KEY = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_NAMED_CHARS = 160  # Of the paths listed for each kind of omission.


def jmespath_of(path: Path) -> str:
    text = ""
    for step in path:
        if isinstance(step, str):
            text += "." + (step if _BARE_KEY.fullmatch(step) else json.dumps(step, ensure_ascii=False))
        else:
            text += "[]" if step is None else f"[{step}]"
    return text.removeprefix(".") or "@"


def key_of(path: Path) -> str:
    return next((step for step in reversed(path) if isinstance(step, str)), "")


class Omissions:
    def __init__(self) -> None:
        self.fields: dict[Path, int] = {}  # Path -> how many fields it stands for.
        self.items: collections.Counter[Path] = collections.Counter()
        self.characters: collections.Counter[Path] = collections.Counter()

    def __bool__(self) -> bool:
        return bool(self.fields or self.items or self.characters)

    def add(self, other: "Omissions") -> None:
        self.fields.update(other.fields)
        self.items.update(other.items)
        self.characters.update(other.characters)

    def touches(self, prefix: Path) -> bool:
        """Whether anything is missing from inside the members of the collection at `prefix`."""
        depth = len(prefix)
        return any(
            len(path) > depth and path[:depth] == prefix
            for paths in (self.fields, self.items, self.characters)
            for path in paths
        )

    def describe(self) -> dict[str, Any]:
        kinds = {
            "fields": self.fields,
            "items": dict(self.items.most_common()),
            "characters": dict(self.characters.most_common()),
        }
        return {kind: {"count": sum(found.values()), "at": _named(found)} for kind, found in kinds.items() if found}


def _named(paths: dict[Path, int]) -> list[str]:
    names: list[str] = []
    room = _NAMED_CHARS
    for path in paths:
        name = jmespath_of(path)
        if (room := room - len(name.encode(errors="replace")) - 3) < 0:
            return [*names, ELLIPSIS]
        names.append(name)
    return names


def capped(value: Any, rules: TrimRules, path: Path, omitted: Omissions) -> Any:
    """Apply `max_items` and `max_text_chars`. No view holds more items than tokens, so the rest are not visited."""
    most_items, most_chars = rules.max_items or rules.max_tokens, rules.max_text_chars

    def cap(value: Any, path: Path) -> Any:
        if type(value) is dict:
            return {
                key: cap(child, (*path, key)) if type(child) in (dict, list, str) else child
                for key, child in value.items()
            }
        if type(value) is list:
            if len(value) > most_items:
                omitted.items[path] += len(value) - most_items
            inside = (*path, None)
            return [cap(item, inside) for item in value[:most_items]]
        if type(value) is str and most_chars and len(value) > most_chars and not is_handle(key_of(path), value):
            omitted.characters[path] += len(value) - most_chars
            return value[:most_chars] + ELLIPSIS
        return value

    return cap(value, path) if rules.max_items or most_chars else value
