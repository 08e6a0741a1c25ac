"""The two ways to show a reply that is over its budget: an overview of all of it, and pages of whole records.

Offsets count through the bulk of the reply. A small envelope comes with every page. A large one is paged
in the same way after the bulk, so following `next_offset` leaves nothing out.
"""

from dataclasses import dataclass
from typing import Any

from gateway.replies.bulk import Bulk, graft, has_members, locate
from gateway.replies.omissions import Omissions, Path, capped, jmespath_of
from gateway.replies.tokens import cost, count_tokens, longest_prefix, measure
from gateway.replies.trimming import Trimmer
from reach_core import jsonio
from registry.models.tools import TrimRules


@dataclass(slots=True)
class View:
    data: Any
    text: bytes  # `data` as JSON.
    tokens: int
    trimmed: dict[str, Any] | None = None


def _room(budget: int) -> int:
    """Leave space for the `trimmed` note, which the model reads too."""
    return budget - min(budget // 10, 250)


def _is_small(envelope: Any, budget: int) -> bool:
    return cost(envelope, budget // 8) <= budget // 8


def _every(path: Path) -> Path:
    return tuple(None if isinstance(step, int) else step for step in path)


def overview(value: Any, text: bytes, tokens: int, rules: TrimRules) -> View:
    """`text` and `tokens` are those of the whole value."""
    budget = rules.max_tokens
    if tokens <= budget and not (rules.max_items or rules.max_text_chars):
        return View(value, text, tokens)
    if not has_members(value):
        return View(value, text, tokens) if tokens <= budget else _nothing()
    by_rule = Omissions()
    allowed = capped(value, rules, (), by_rule)
    if not by_rule and tokens <= budget:
        return View(value, text, tokens)

    bulk = locate(value, len(text))
    small = _is_small(bulk.envelope, budget)
    if by_rule and (tokens := measure(text := jsonio.dumps(allowed), budget)) <= budget:
        view, omitted = View(allowed, text, tokens), by_rule
    else:
        view, omitted = _fitted(Bulk(bulk.path, _at(allowed, bulk.path), None), allowed, small, budget)
        omitted.add(by_rule)

    path, total = _every(bulk.path), len(bulk.members)
    members = _at(view.data, bulk.path) or type(bulk.members)()
    shown = len(members) - (type(members) is str and members != bulk.members and bool(members))
    omitted.items.pop(path, None)
    omitted.characters.pop(path, None)
    for depth in range(len(path)):
        omitted.fields.pop(path[: depth + 1], None)
    whole = not omitted.touches(path)
    following: int | None = shown if whole else 0
    if following == total and (small or not omitted):
        following = None
    view.trimmed = _note(bulk, 0, shown, whole, omitted, following)
    return view


def _at(value: Any, path: Path) -> Any:
    for step in path:
        if not value:
            return None
        value = value[step] if isinstance(step, int) else value.get(step)
    return value


def _nothing() -> View:
    """For a lone number that is longer than the budget."""
    return View(None, b"null", 1, {"left_out": {"items": {"count": 1, "at": ["@"]}}, "next_offset": None})


def _fitted(bulk: Bulk, value: Any, small: bool, budget: int) -> tuple[View, Omissions]:
    """Trim, count, and try again with more or less room if the result is far under the budget or over it."""
    empty = type(bulk.members)()
    envelope = graft(value, bulk.path, empty)
    is_file = bulk.path[-1:] == ("base64",) and _at(value, bulk.path[:-1]).get("type") in ("binary", "blob")
    target = room = _room(budget)
    best: tuple[View, Omissions] | None = None
    for attempt in range(8):
        trimmer = Trimmer()
        around = envelope if small else trimmer.fit(envelope, room // 3, ())
        left = room - cost(around, room)
        trim = trimmer.fit if not small or type(bulk.members) is str else trimmer.cut
        data = graft(around, bulk.path, empty if is_file else trim(bulk.members, left, _every(bulk.path)))
        text = jsonio.dumps(data)
        tokens = measure(text, budget)
        if tokens > budget:
            if best:
                break
            room = max(room * target // tokens * 9 // 10, room // 2)
            continue
        if best and tokens <= best[0].tokens:
            break
        best = View(data, text, tokens), trimmer.omitted
        if tokens >= target * 0.75 or (attempt and tokens >= target * 0.5) or attempt >= 2 or is_file:
            break
        room = min(room * target // tokens * 19 // 20, room * 3)
    if best:
        return best
    omitted = Omissions()
    omitted.fields[(*_every(bulk.path), "*")] = len(bulk.members)
    return View(type(value)(), jsonio.dumps(type(value)()), 1), omitted


def page(value: Any, text: bytes, offset: int, rules: TrimRules) -> View:
    budget = rules.max_tokens
    if not has_members(value):
        return overview(value, text, measure(text, budget), rules)
    bulk, base = locate(value, len(text)), 0
    while not (small := _is_small(bulk.envelope, budget) or not bulk.path) and offset >= base + len(bulk.members):
        base += len(bulk.members)
        bulk = locate(bulk.envelope, len(jsonio.dumps(bulk.envelope)))

    around = bulk.envelope if small else None
    start = min(offset - base, len(bulk.members))
    view, count, omitted = _filled(bulk, around, start, rules)
    oversized = None
    if not count and start < len(bulk.members):
        view, omitted, oversized = _abridged(bulk, around, start, rules)
        count = 1
    ended = small and start + count == len(bulk.members)
    if offset or not ended or omitted or oversized:
        following = None if ended else base + start + count
        view.trimmed = _note(bulk, start, count, not (omitted or oversized), omitted, following)
        if oversized:
            view.trimmed["too_large"] = jmespath_of(oversized)
    return view


def _filled(bulk: Bulk, around: Any, start: int, rules: TrimRules) -> tuple[View, int, Omissions]:
    """As many whole members from `start` as fit, which may be none."""
    budget, room = rules.max_tokens, _room(rules.max_tokens)
    frame = cost(graft(around, bulk.path, bulk.window(0, 0)), budget)
    if type(bulk.members) is str:
        count = len(longest_prefix(bulk.window(start, budget * 130), room - frame))
    else:
        most = min(rules.max_items or budget, budget) if type(bulk.members) is list else budget
        count = _how_many(bulk.window(start, most), room - frame, rules)
    while True:
        omitted = Omissions()
        members = bulk.window(start, count)
        if type(members) is not str:
            members = capped(members, rules, _every(bulk.path), omitted)
        data = graft(around, bulk.path, members)
        tokens = measure(text := jsonio.dumps(data), budget)
        if tokens <= budget:
            return View(data, text, tokens), count, omitted
        if not count:
            return _nothing(), 0, omitted
        count = count * 9 // 10


def _how_many(members: Any, room: int, rules: TrimRules) -> int:
    """At least one of any, for the caller to try in the whole budget."""
    count = 0
    for key, member in members.items() if type(members) is dict else zip([""] * len(members), members, strict=True):
        room -= cost(capped(member, rules, (key,), Omissions()), max(room, 0)) + count_tokens(key) + 1
        if room < 0:
            break
        count += 1
    return max(count, min(len(members), 1))


def _abridged(bulk: Bulk, around: Any, start: int, rules: TrimRules) -> tuple[View, Omissions, Path]:
    """One member that is over the budget by itself, and the path at which `select` finds all of it."""
    omitted = Omissions()
    if type(bulk.members) is str:  # The keys above the text fill the budget.
        return _nothing(), omitted, bulk.path
    members = capped(bulk.window(start, 1), rules, _every(bulk.path), omitted)
    alone = Bulk(bulk.path, members, None)
    view, cut = _fitted(alone, graft(around, bulk.path, members), True, rules.max_tokens)
    omitted.add(cut)
    return view, omitted, (*bulk.path, next(iter(members)) if type(members) is dict else start)


def _note(bulk: Bulk, start: int, shown: int, whole: bool, omitted: Omissions, following: int | None) -> dict[str, Any]:
    return {
        "path": jmespath_of(bulk.path)[:500],
        "unit": bulk.unit,
        "total": len(bulk.members),
        "first": start,
        "shown": shown,
        "whole": whole,
        "left_out": omitted.describe(),
        "next_offset": following,
    }
