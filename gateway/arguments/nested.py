"""Find unknown keys inside arguments. An upstream would ignore a misspelt filter and answer another question."""

from collections.abc import Iterator
from typing import Any

from gateway.arguments.problems import Path
from gateway.arguments.readings import Spellings
from registry import schema_parts

_Parts = list[dict[str, Any]]


class Keys:
    """What the schema says of the keys of one value, in whichever form it takes, and of the values inside it."""

    def __init__(self, root: Any, parts: _Parts, made: dict[frozenset[int], "Keys"]) -> None:
        self._root, self._parts, self._made = root, parts, made
        self._inner: dict[str | None, Keys | None] = {}
        self.names = schema_parts.names_in(parts)
        self.known = frozenset(self.names)
        self.spellings = Spellings(self.names)
        self._any_object = any(self._offers_any_object(part) for part in parts)
        self.closed = not (self._any_object or schema_parts.take_unnamed(parts) or any(map(_is_out_of_sight, parts)))

    @classmethod
    def of(cls, root: Any) -> "Keys":
        return cls(root, schema_parts.facets(root, root), {})

    def _offers_any_object(self, part: dict[str, Any]) -> bool:
        if part.get("properties"):  # Its forms only add rules to these.
            return False
        for form in [*part.get("anyOf", ()), *part.get("oneOf", ())]:
            rules = schema_parts.facets(self._root, form)
            if form is not False and not any(map(_narrows_objects, rules)):
                return True
        return False

    def _within(self, key: str | None) -> "Keys | None":
        """For a declared key, for "" (any other key) or for None (a list's items). None if nothing is said."""
        if key not in self._inner:
            nodes: list[Any] = []
            for part in self._parts:
                if key is None:
                    items = part.get("items")
                    nodes += [*(items if isinstance(items, list) else [items]), *part.get("prefixItems", ())]
                elif key in part.get("properties", ()):
                    nodes.append(part["properties"][key])
                else:
                    nodes += [part.get("additionalProperties"), *part.get("patternProperties", {}).values()]
            parts = {id(part): part for node in nodes for part in schema_parts.facets(self._root, node)}
            found = None
            if parts and not self._any_object:
                ids = frozenset(parts)
                found = self._made.get(ids) or self._made.setdefault(
                    ids, Keys(self._root, list(parts.values()), self._made)
                )
            self._inner[key] = found
        return self._inner[key]

    def strangers(self, value: Any, path: Path = ()) -> Iterator[tuple[Path, list[str], "Keys"]]:
        """Each object below the top that has unknown keys: its path, those keys, and the ones it may have."""
        if isinstance(value, dict):
            if path and self.closed and not self.known.issuperset(value):
                yield path, [key for key in value if key not in self.known], self
            for key, item in value.items():
                if isinstance(item, dict | list) and (inner := self._within(key if key in self.known else "")):
                    yield from inner.strangers(item, (*path, key))
        elif inner := self._within(None):
            for index, item in enumerate(value):
                if isinstance(item, dict | list):
                    yield from inner.strangers(item, (*path, index))


def _narrows_objects(part: dict[str, Any]) -> bool:
    listed = part.keys() & {"required", "enum", "const", "anyOf", "oneOf"}
    return bool(listed or part.get("properties") or "object" not in part.get("type", "object"))


def _is_out_of_sight(part: dict[str, Any]) -> bool:
    """Whether it allows keys that its names and local references do not show."""
    reference = part.get("$ref", "#")
    return "patternProperties" in part or "$dynamicRef" in part or not f"{reference}/".startswith("#/")
