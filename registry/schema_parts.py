"""Find things in a valid JSON Schema: what a `$ref` points to, and which rules apply to which value."""

from typing import Any
from urllib.parse import unquote


def resolve(root: Any, reference: str) -> Any:
    """What a reference such as `#/$defs/order` points to, or None."""
    if reference != "#" and not reference.startswith("#/"):
        return None
    steps = unquote(reference).split("/")[1:]
    return descend(root, [step.replace("~1", "/").replace("~0", "~") for step in steps])


def descend(node: Any, steps: list[Any]) -> Any:
    try:
        for step in steps:
            node = node[int(step)] if isinstance(node, list) else node[str(step)]
    except (LookupError, TypeError, ValueError):
        return None
    return node


def facets(root: Any, node: Any, *, certain: bool = False) -> list[dict[str, Any]]:
    """`node` and every schema that may describe the same value or, with `certain`, that always does."""
    found: dict[int, dict[str, Any]] = {}
    queue = [node]
    for node in queue:
        if not isinstance(node, dict) or id(node) in found:
            continue
        found[id(node)] = node
        if isinstance(node.get("$ref"), str):
            queue.append(resolve(root, node["$ref"]))
        queue += node.get("allOf", [])
        if not certain:
            queue += [*node.get("anyOf", []), *node.get("oneOf", []), node.get("then"), node.get("else")]
            queue += [*node.get("dependentSchemas", {}).values(), *node.get("dependencies", {}).values()]
    return list(found.values())


def property_names(root: Any, node: Any) -> list[str]:
    """The keys that the schema names for the object that `node` describes."""
    return names_in(facets(root, node))


def names_in(parts: list[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(name for p in parts for name in [*p.get("properties", ()), *p.get("required", ())]))


def options_in(parts: list[dict[str, Any]]) -> list[Any]:
    """The values that `enum` and `const` list."""
    return [value for part in parts for value in part.get("enum", [part["const"]] if "const" in part else [])]


def allows_unnamed(root: Any) -> bool:
    """Whether a request schema takes arguments that it does not name: it says so, or it declares no properties."""
    return take_unnamed(facets(root, root))


def take_unnamed(parts: list[dict[str, Any]]) -> bool:
    rules = [part[key] for part in parts for key in ("additionalProperties", "unevaluatedProperties") if key in part]
    if rules:
        return any(rule is not False for rule in rules)
    return not any(part.get("properties") for part in parts)


def facets_at(root: Any, names: list[str]) -> list[dict[str, Any]]:
    """The schemas of the argument at a path of names, and of its items if it is a list."""
    parts = facets(root, root)
    for name in names:
        children = [part.get("properties", {}).get(name, part.get("additionalProperties")) for part in parts]
        found: dict[int, dict[str, Any]] = {}
        for child in children:
            for part in facets(root, child):
                if id(part) not in found:
                    found[id(part)] = part
                    children += [part.get("items"), *part.get("prefixItems", [])]
        parts = list(found.values())
    return parts
