"""An operator's `keep` and `drop` rules, which remove fields for good."""

import re
from collections.abc import Iterable
from typing import Any

from gateway.replies.images import content_blocks

_LIST_MARK = re.compile(r"\[\*?\]|^\$(?=[.\[])")
_MAX_REMEMBERED = 500


class Paths:
    """Dotted paths, matched one key at a time. Lists are passed through, and a key may itself hold dots."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._paths = set(paths)
        self._paths |= {path[3:] for path in self._paths if path.startswith("**.")}
        self._steps: dict[str, Paths | bool] = {}

    @classmethod
    def of(cls, rules: list[str]) -> "Paths | None":
        return cls(_LIST_MARK.sub("", rule.strip()).lstrip(".") for rule in rules) if rules else None

    def step(self, key: str) -> "Paths | bool":
        """True if a path ends at this key, False if none goes through it, else what is left of them."""
        if (found := self._steps.get(key)) is None:
            found = self._follow(key)
            if len(self._steps) < _MAX_REMEMBERED:
                self._steps[key] = found
        return found

    def _follow(self, key: str) -> "Paths | bool":
        if key in self._paths or "*" in self._paths or "**" in self._paths:
            return True
        rest = {path for path in self._paths if path.startswith("**.")}
        for head in (key + ".", "*."):
            rest |= {path[len(head) :] for path in self._paths if path.startswith(head)}
        if not rest:
            return False
        following = Paths(rest)
        return self if following._paths == self._paths else following


def keep(value: Any, paths: Paths) -> Any:
    if type(value) is list:
        return [keep(item, paths) for item in value]
    if type(value) is not dict:
        return value
    kept = {}
    for key, child in value.items():
        if (step := paths.step(key)) is True:
            kept[key] = child
        elif step and (child is None or type(child) in (dict, list)):
            kept[key] = keep(child, step)
    return kept


def drop(value: Any, paths: Paths) -> Any:
    if type(value) is list:
        return [drop(item, paths) for item in value]
    if type(value) is not dict:
        return value
    return {
        key: drop(child, step) if step else child
        for key, child in value.items()
        if (step := paths.step(key)) is not True
    }


def apply(value: Any, kept: Paths | None, dropped: Paths | None) -> Any:
    value = keep(value, kept) if kept else value
    return drop(value, dropped) if dropped else value


def apply_to_blocks(value: Any, kept: Paths | None, dropped: Paths | None) -> Any:
    """An MCP tool may put a caption or a picture beside its JSON. The paths mean the same as when it does not."""
    blocks = content_blocks(value)
    if blocks is None or not any(map(_is_json_block, blocks)):
        return apply(value, kept, dropped)
    blocks = [
        {**block, "json": apply(block["json"], kept, dropped)} if _is_json_block(block) else block
        for block in blocks
        if not kept or _is_json_block(block)
    ]
    return apply({"content": blocks}, None, dropped)


def _is_json_block(block: Any) -> bool:
    return type(block) is dict and block.keys() == {"type", "json"} and block["type"] == "json"
