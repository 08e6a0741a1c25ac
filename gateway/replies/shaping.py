"""From an upstream's bytes to what the agent sees. Nothing here touches a store."""

import functools
from dataclasses import dataclass
from typing import Any

import msgspec

from gateway.replies import conformance, images, rules, selecting, views
from gateway.replies.decoding import BadReply, decode, parse
from gateway.replies.tokens import measure
from reach_core import jsonio
from reach_core.errors import InvalidRequest
from registry.models.tools import Tool, TrimRules, per_tool

MIN_TOKENS = 50
MAX_DEPTH = 300
_REMEMBERED_BYTES = 2_000_000
_SUMMARY_CHARS = 200
_TOO_DEEP = f"The upstream's JSON is nested deeper than the limit of {MAX_DEPTH} levels."


class Kept(msgspec.Struct):
    """What paging needs besides the reply itself."""

    rules: TrimRules  # The tool's.
    select: str | None  # The call's, which pages use unless they name their own.
    max_tokens: int | None


@dataclass(slots=True)
class Presented:
    data: Any
    warnings: list[str]
    trimmed: dict[str, Any] | None
    tokens: int  # Of `data` as compact JSON, without its images.
    tokens_before: int  # Of the whole reply, likewise. Estimated from samples if it is many budgets long.
    summary: str
    rest: tuple[Kept, bytes] | None = None  # What to store, if there is more to read.


class _Compiled:
    """A tool's rules, ready to run. It lives on the cached tool, and so is dropped when that changes."""

    def __init__(self, tool: Tool) -> None:
        self.rules = msgspec.convert(tool.trim or {}, TrimRules)
        self.keep = rules.Paths.of(self.rules.keep)
        self.drop = rules.Paths.of(self.rules.drop)


_compiled = per_tool(_Compiled)


def shape(
    tool: Tool,
    body: bytes,
    content_type: str,
    *,
    select: str | None = None,
    max_tokens: int | None = None,
    error: bool = False,
) -> Presented:
    """Decode, check, apply the rules and `select`, and cut to the budget.

    `error` is for the body of a failed call. It never raises BadReply, and skips `response_schema` and `keep`,
    which describe a success and would hide the reason.
    """
    try:
        _check_density(tool, body)
        return _shape(tool, body, content_type, select, max_tokens, error)
    except (RecursionError, BadReply) as failure:
        # Kept in a variable, the error and this frame would be a cycle that holds the reply.
        problem, code = (failure.message, failure.code) if isinstance(failure, BadReply) else (_TOO_DEEP, BadReply.code)
    if not error:
        raise BadReply(problem, code=code)
    readable = b"" if _compiled(tool).drop else b"(not JSON) " + body
    shown = _shape(tool, readable, "text/plain", None, max_tokens, error)
    shown.warnings.append(problem)
    return shown


def _check_density(tool: Tool, body: bytes) -> None:
    """Decoded, `{}` is twenty-five times its size."""
    most = max(tool.max_reply_bytes, 10_000_000) // 10
    if len(body) > most and body.count(b"{") + body.count(b"[") > most:
        message = f"The reply holds more than the limit of {most:,} objects and lists. Ask for less."
        raise BadReply(message, code="reply_too_large")


def _shape(
    tool: Tool, body: bytes, content_type: str, select: str | None, max_tokens: int | None, error: bool
) -> Presented:
    compiled = _compiled(tool)
    keep, drop = None if error else compiled.keep, compiled.drop
    limits = _within(compiled.rules, max_tokens)
    data = decode(body, content_type, has_field_rules=bool(keep or drop))
    pictures: list[dict[str, str]] = []
    if tool.kind == "mcp" or "json" not in content_type:
        data, pictures = images.set_aside(data)
    warnings = []
    if tool.response_schema is not None and not error and not pictures:
        warnings = conformance.check(tool, data)

    text = jsonio.dumps(data)
    tokens = tokens_before = measure(text, limits.max_tokens) if data is not None else 0
    if keep or drop:
        whole = data
        data = (rules.apply_to_blocks if tool.kind == "mcp" else rules.apply)(data, keep, drop)
        if keep and whole and type(data) in (dict, list) and not any(data):
            warnings.append("The tool's `keep` rule matches no field of this reply.")
        tokens = measure(text := jsonio.dumps(data), limits.max_tokens)

    stored = text
    if select:
        try:
            data, text = selecting.apply(select, data, len(text))
            tokens = measure(text, limits.max_tokens)
            if data is None:
                warnings.append("`select` matched nothing. To see the reply, read more of this call with select `@`.")
        except InvalidRequest as failure:
            warnings.append(f"{failure.message} The reply is shown without it.")
            select = None
    view = views.overview(data, text, tokens, limits)
    shown = _presented(view, warnings, tokens_before)
    if view.trimmed or stored is not text:
        shown.rest = Kept(compiled.rules, select, max_tokens), stored
    if pictures:
        shown.data = images.put_back(shown.data, pictures)
        shown.summary = f"{len(pictures)} image(s) {shown.summary if data else ''}".strip()[:_SUMMARY_CHARS]
    return shown


# The next page is likely to be of the same reply.
_parse_again = functools.lru_cache(maxsize=1)(parse)


def shape_page(kept: Kept, text: bytes, select: str | None, offset: int | None, max_tokens: int | None) -> Presented:
    """A page of a stored reply. A `select` that fails raises InvalidRequest here, since it can be sent again."""
    limits = _within(kept.rules, max_tokens or kept.max_tokens)
    tokens_before = measure(text, limits.max_tokens)
    try:
        data = _parse_again(text) if len(text) <= _REMEMBERED_BYTES else parse(text)
        if select := select or kept.select:
            data, text = selecting.apply(select, data, len(text))
        return _presented(views.page(data, text, offset or 0, limits), [], tokens_before)
    except RecursionError:
        raise BadReply(_TOO_DEEP) from None


def _within(limits: TrimRules, max_tokens: int | None) -> TrimRules:
    if max_tokens is None or max_tokens >= limits.max_tokens:
        return limits
    return msgspec.structs.replace(limits, max_tokens=max(max_tokens, MIN_TOKENS))


def _presented(view: views.View, warnings: list[str], tokens_before: int) -> Presented:
    text = view.text
    # Whoever wraps the data in a reply of their own must still be able to encode it.
    if text.count(b"[") + text.count(b"{") > MAX_DEPTH and jsonio.deeper_than(view.data, MAX_DEPTH):
        raise RecursionError
    summary = text[: _SUMMARY_CHARS * 4].decode(errors="ignore")
    if view.trimmed and "total" in view.trimmed:
        summary = "{shown:,} of {total:,} {unit}: ".format_map(view.trimmed) + summary
    if len(summary) > _SUMMARY_CHARS:
        summary = summary[: _SUMMARY_CHARS - 1] + "…"
    return Presented(view.data, warnings, view.trimmed, view.tokens, tokens_before, summary)
