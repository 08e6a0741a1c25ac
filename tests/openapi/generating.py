"""Seeded arguments for a schema. They are likely to be valid, and the caller checks that they are."""

from rstr.xeger import Xeger

from registry import schema_parts

_FORMATS = {
    "date-time": "2027-01-02T03:04:05Z",
    "date": "2027-01-02",
    "uri": "https://example.com/a?b=c",
    "url": "https://example.com/a?b=c",
    "uuid": "0b7e3f5e-6a53-4a53-9c2e-0f6f1f0c1a11",
    "email": "billing-team@example.com",
    "byte": "aGk=",
}


def generate(root, node, rng, words, depth=0):
    parts = schema_parts.facets(root, node, certain=True)
    for part in parts:
        if forms := part.get("oneOf") or part.get("anyOf"):
            parts += schema_parts.facets(root, rng.choice([f for f in forms if f != {"type": "null"}]), certain=True)
    rules = {key: value for part in parts for key, value in part.items()}
    if "const" in rules or rules.get("enum"):
        return rules["const"] if "const" in rules else rng.choice(rules["enum"])
    kind = rules.get("type", "object" if "properties" in rules else "string")
    kind = kind if isinstance(kind, str) else kind[0]
    if kind == "object":
        required = [name for part in parts for name in part.get("required", [])]
        properties = {}
        for part in parts:
            for name, rule in part.get("properties", {}).items():
                properties.setdefault(name, {"allOf": []})["allOf"].append(rule)
        chance = [0.7, 0.5, 0.3, 0.2][depth] if depth < 4 else 0
        names = [name for name in properties if name in required or rng.random() < chance] or [*properties][: depth < 2]
        names += [other for name in names for other in rules.get("dependentRequired", {}).get(name, [])]
        return {name: generate(root, properties.get(name, {}), rng, words, depth + 1) for name in [*names, *required]}
    if kind == "array":
        count = max(rules.get("minItems", 0), min(rules.get("maxItems", 2), 1 if rules.get("uniqueItems") else 2))
        count = count if depth < 5 else rules.get("minItems", 0)
        return [generate(root, rules.get("items", {}), rng, words, depth + 1) for _ in range(count)]
    if kind in ("integer", "number"):
        return int(min(max(rng.randint(1, 9), rules.get("minimum", 0)), rules.get("maximum", 9e9)))
    if kind in ("boolean", "null"):
        return rng.random() < 0.5 if kind == "boolean" else None
    if rules.get("format") in [*_FORMATS, "snowflake"]:
        return str(rng.randrange(10**9)) if rules["format"] == "snowflake" else _FORMATS[rules["format"]]
    if "pattern" in rules:
        return Xeger(rng).xeger(rules["pattern"])
    return rng.choice(words).ljust(rules.get("minLength", 0), "x")[: rules.get("maxLength")]
