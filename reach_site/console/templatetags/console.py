"""How values look on a page. Everything here escapes what it is given."""

import json
import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from django import template
from django.contrib.admin.utils import quote
from django.db import models
from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html, format_html_join

from reach_core import jsonio
from reach_site.console import concealing
from registry import audit

register = template.Library()

NOTHING = "–"
_TONES = {
    "good": "ok ready succeeded delivered active online enabled closed approved created connected",
    "busy": "running dispatched sending changed",
    "warn": "awaiting_approval outcome_unknown draining half_open probing retrying rate_limited quota_exceeded "
    "budget_exceeded invalid_arguments denied held incomplete needs_reconnecting not_connected throttled",
    "bad": "failed upstream_error timeout circuit_open unavailable offline open revoked expired deleted lost "
    "rejected failing down",
}
_TONE_OF = {state: tone for tone, states in _TONES.items() for state in states.split()}
_TEXT = r'(?:[^"\\]|\\[^u]|\\u\w{4})*'
_GIST = re.compile(rf'(?:\{{"code":"[^"]*","message":|\{{"\w+":(?="{_TEXT}(?:"\}}|\\\w*)?$))?"({_TEXT})')


@register.filter
def tone(state: str) -> str:
    return _TONE_OF.get(state, "plain")


@register.filter
def pill(state: str, label: str = "") -> str:
    return format_html('<span class="pill {}">{}</span>', tone(state), label or str(state).replace("_", " "))


@register.simple_tag
def icon(name: str) -> str:
    return format_html('<span class="material-symbols-outlined" aria-hidden="true">{}</span>', name)


def indented(value: Any) -> Iterator[str]:
    """JSON in pieces. The standard library cannot write a Decimal, so its placeholder is swapped for the digits."""
    decimals: list[Decimal] = []
    for piece in json.JSONEncoder(indent=2, ensure_ascii=False, default=decimals.append).iterencode(value):
        yield str(decimals.pop()) if decimals else piece


@register.filter
def pretty(value: Any, limit: int = 60_000) -> str:
    """Indented JSON, or text as it is, cut at `limit` characters without laying out the rest."""
    parts, size = [], 0
    for part in [value] if isinstance(value, str) else indented(value):
        parts.append(part)
        if (size := size + len(part)) > limit:
            return f"{''.join(parts)[:limit]}\n… only the first {limit:,} characters are shown"
    return "".join(parts)


@register.filter
def brief(value: Any, limit: int = 120) -> str:
    """One line."""
    text = " ".join(pretty(value, limit * 4).split())
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


@register.filter
def duration(value: timedelta | float | None) -> str:
    """From a timedelta or milliseconds."""
    if value is None or value == "":
        return NOTHING
    ms = value.total_seconds() * 1000 if isinstance(value, timedelta) else value
    for limit, size, unit in ((999.5, 1, "ms"), (6e4, 1e3, "s"), (36e5, 6e4, "min"), (864e5, 36e5, "h")):
        if ms < limit:
            return f"{ms / size:.{1 if unit != 'ms' and ms < 10 * size else 0}f} {unit}"
    return f"{ms / 864e5:.0f} d"


@register.filter
def ago(moment: datetime | None) -> str:
    if not moment:
        return NOTHING
    seconds = (timezone.now() - moment).total_seconds()
    size, unit = next(
        step for step in ((86400, "d"), (3600, "h"), (60, "min"), (1, "s"), (0, "")) if abs(seconds) >= step[0]
    )
    words = (
        "just now" if not size else ("{} ago" if seconds > 0 else "in {}").format(f"{abs(seconds) // size:.0f} {unit}")
    )
    return format_html('<time datetime="{}" title="{}">{}</time>', moment.isoformat(), stamp(moment), words)


@register.filter
def stamp(moment: datetime | None) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S} UTC" if moment else NOTHING


@register.filter
def number(value: Any) -> str:
    if value is None or value == "":
        return NOTHING
    for limit, size, unit in ((1e9, 1e9, "B"), (1e6, 1e6, "M"), (1e5, 1e3, "k")):
        if value >= limit:
            return (
                f"{float(value) / size:.3g}{unit}"
                if float(value) / size < 999.5
                else f"{float(value) / size:,.0f}{unit}"
            )
    return f"{value:,.0f}"


@register.filter
def money(value: Any) -> str:
    if value is None or value == "":
        return NOTHING
    whole, _, fraction = f"{value:,.6f}".partition(".")
    return f"{whole}.{fraction.rstrip('0'):0<2}" if value < 1 else f"{value:,.2f}"


@register.filter
def short_id(value: Any) -> str:
    """The end of an id: ids are ordered by time, so their starts are alike."""
    return str(value)[-8:]


@register.simple_tag
def meter(used: Any, limit: Any, style: str = "") -> str:
    """A bar. Without a `style`, it changes colour as it fills."""
    if limit is None or limit == "":
        return ""
    share = min(100, 100 * float(used or 0) / float(limit)) if limit else 100 * bool(used)
    style = style or ("bad" if share >= 100 else "warn" if share >= 80 else "")
    return format_html(
        '<span class="meter {}" aria-hidden="true"><i style="width:{}%"></i></span>', style, f"{share:.1f}"
    )


@register.filter
def admin_url(row: models.Model, page: str = "show") -> str:
    return reverse(f"admin:{row._meta.app_label}_{row._meta.model_name}_{page}", args=[quote(row.pk)])


@register.filter
def link(row: models.Model | None, otherwise: str = NOTHING) -> str:
    return format_html('<a class="link" href="{}">{}</a>', admin_url(row), row) if row else otherwise


@register.filter
def gist(start: str | None) -> str:
    """What a person would read in the start of some JSON: an error's message, or its one text, or all of it."""
    text = _GIST.match(start or "")
    return brief(json.loads(f'"{text[1]}"') if text else start or "", 200)


@register.filter
def headline(task: Any) -> str:
    """A task's input if that is text. Otherwise its skills, then its input with less punctuation."""
    if _GIST.match(start := task.input_start or ""):
        return gist(start)
    fields = (
        re.sub(r'(^\{|,)"(\w+)":', r"\1 \2: ", start).removeprefix("{ ").removesuffix("}" if start[:1] == "{" else "")
    )
    return brief(" · ".join(filter(None, [", ".join(task.skills), fields.removeprefix("{")])) or "No input", 200)


@register.simple_tag
def tags(words: list[str], limit: int = 50) -> str:
    shown = [*words[:limit], f"+{len(words) - limit}"] if len(words) > limit else words
    return format_html_join(" ", '<span class="tag">{}</span>', zip(shown)) or NOTHING


@register.simple_tag
def share(used: Any, limit: Any, style: str = "number") -> str:
    """Use against a limit, with a bar."""
    show = money if style == "money" else number
    if limit is None:
        return show(used)
    return format_html(
        '<span class="share">{} <span class="subtle">of {}</span>{}</span>', show(used), show(limit), meter(used, limit)
    )


@register.filter
def until(start: datetime | None, end: datetime | None) -> timedelta | None:
    return end - start if start and end else None


@register.filter
def percent(value: float | None) -> str:
    return NOTHING if value is None or value == "" else f"{value:.1f}".removesuffix(".0") + "%"


@register.filter
def literal(value: Any) -> str:
    """As JSON, so that "5" and 5 differ."""
    return brief(jsonio.dumps(value).decode())


@register.simple_tag(takes_context=True)
def visible(context: Any, field: str, value: Any) -> Any:
    """As much of a field's value as this user may see."""
    if concealing.applies_to(context.request):
        return concealing.concealed(field, value)
    return audit.masked(value) if isinstance(value, str) else value


@register.filter
def arguments(call: Any, request: HttpRequest) -> Any:
    """What is sent, without the tool's fixed secrets. Nothing that the caller chose is hidden from an approver."""
    if concealing.applies_to(request):  # The tool may no longer say which of the others were fixed.
        return call.arguments
    if not isinstance(call.prepared, dict):
        return call.final_arguments
    fixed = call.tool.fixed if call.tool else call.prepared
    return call.prepared | audit.masked({name: value for name, value in call.prepared.items() if name in fixed})
