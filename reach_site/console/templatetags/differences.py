"""Before and after, as lines."""

import difflib
from typing import Any

from django import template
from django.utils.html import format_html_join

from reach_site.console.templatetags.console import pretty

register = template.Library()

_MAX_CHARACTERS = 200_000
_MAX_COMPARED_LINES = 500  # difflib's time grows with the square of this.
_MAX_SHOWN_LINES = 200
_CONTEXT = 2
_MARKS = {"-": ("del", "bad"), "+": ("ins", "good"), " ": ("div", "subtle")}


@register.simple_tag
def difference(before: Any, after: Any) -> str:
    old, new = ([] if value in (None, "") else pretty(value, _MAX_CHARACTERS).splitlines() for value in (before, after))
    lines = _changed_lines(old, new)
    if len(lines) > _MAX_SHOWN_LINES:
        lines[_MAX_SHOWN_LINES:] = [(" ", f"… and {len(lines) - _MAX_SHOWN_LINES:,} more lines")]
    return format_html_join("", '<{0} class="{1}">{2} {3}</{0}>', ((*_MARKS[mark], mark, line) for mark, line in lines))


def _shared(old: list[str], new: list[str]) -> int:
    """How many leading lines can be left out."""
    same = next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
    return max(0, same - _CONTEXT)


def _changed_lines(old: list[str], new: list[str]) -> list[tuple[str, str]]:
    if old != new:  # Equal only if both are masked.
        for _ in range(2):
            skipped = _shared(old, new)
            old, new = old[skipped:][::-1], new[skipped:][::-1]
    if old == new or max(len(old), len(new)) > _MAX_COMPARED_LINES:
        return [*(("-", line) for line in old), *(("+", line) for line in new)]
    lines = list(difflib.unified_diff(old, new, lineterm="", n=_CONTEXT))[3:]
    return [(" ", "…") if line.startswith("@@") else (line[0], line[1:]) for line in lines]


@register.filter
def kind_of(label: str) -> str:
    """`registry.tool` as `tool`."""
    return {"toollimit": "tool limit", "routetarget": "route target"}.get(name := label.partition(".")[2], name)
