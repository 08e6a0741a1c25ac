"""A reply's bytes as a value: JSON with every number intact, text, a file, or nothing."""

import email.message
import functools
import json
import re
from typing import Any

import msgspec

from gateway.replies.images import file_of
from reach_core import jsonio
from reach_core.errors import ReachError

_TEXT_TYPE = re.compile(r"^text/|xml$|yaml$|json|javascript$|graphql$|csv$|sql$|toml$|urlencoded$")
_OPENS_JSON = re.compile(r'[\s\[]*(\{\s*"|\{\s*$)')


class BadReply(ReachError):
    code = "bad_reply"
    status = 502


def parse(text: bytes | str) -> Any:
    """`jsonio.loads`, lenient with what upstreams get wrong: NaN becomes a string, and raw line breaks pass."""
    try:
        return jsonio.loads(text)
    except ValueError:
        return json.loads(text, parse_float=jsonio.number, parse_constant=str, strict=False)


@functools.lru_cache(maxsize=256)
def media_type(content_type: str) -> tuple[str, str]:
    """The type and the charset."""
    header = email.message.Message()
    header["content-type"] = content_type
    return content_type.partition(";")[0].strip().lower()[:100], header.get_content_charset() or "utf-8"


def decode(body: bytes, content_type: str, *, has_field_rules: bool = False) -> Any:
    """With `has_field_rules`, broken JSON never passes as text, where no rule could remove a field."""
    if not body:
        return None
    mime_type, charset = media_type(content_type)
    declared = "json" in mime_type
    if declared and charset == "utf-8" and not mime_type.endswith(("ndjson", "jsonl")):
        try:
            return jsonio.loads(body)
        except (ValueError, ArithmeticError):
            pass
    if not _TEXT_TYPE.search(mime_type) and not _is_plain_text(body, mime_type):
        return file_of(body, mime_type or "application/octet-stream")
    try:
        text = body.decode(charset, "replace")
    except (LookupError, ValueError):
        text = body.decode(errors="replace")
    text = text.removeprefix("\ufeff")
    start = text.lstrip()[:1]
    if not start:
        return None if declared else text
    if not declared and start not in "[{":
        return text
    try:
        return _parse_lines(text) if mime_type.endswith(("ndjson", "jsonl")) else _parse_one_or_lines(text)
    except (ValueError, ArithmeticError) as error:
        cut_off = _is_cut_off(text)
        if (declared and start in '[{"') or (_OPENS_JSON.match(text) and (cut_off or has_field_rules)):
            problem = f"is cut off after {len(body):,} bytes" if cut_off else f"is not valid: {_reason(error)}"
            raise BadReply(f"The upstream's JSON {problem}.") from None
        return text


def _is_plain_text(body: bytes, mime_type: str) -> bool:
    """For a reply that does not say what it is."""
    if mime_type not in ("", "application/octet-stream") or b"\0" in body:
        return False
    try:
        body.decode()
    except UnicodeDecodeError:
        return False
    return True


def _parse_lines(text: str) -> list[Any]:
    return [parse(line) for line in text.split("\n") if line.strip()]


def _parse_one_or_lines(text: str) -> Any:
    try:
        return parse(text)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise
        return _parse_lines(text)


def _is_cut_off(text: str) -> bool:
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except ValueError as error:
        return "truncated" in str(error)
    return False


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, json.JSONDecodeError) else "a number is out of range"
