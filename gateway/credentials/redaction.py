"""Removes secrets from bytes, in whatever encoding an upstream echoes them.

Encoders leave letters and digits alone, or else encode every one in the same way. So a few substring
searches prove that a reply is clean, and only a reply that fails them meets a regular expression.
"""

import base64
import re
from collections.abc import Iterable
from functools import cached_property
from html.entities import html5

from reach_core import jsonio

MASK = b"[redacted]"
_SHORTEST = 4  # Shorter ones are placeholders, such as the password `x`, and occur in any text.
_DISTINCT = 8  # A shorter secret counts only as a whole word.
_ANCHOR_CHARS = 32

_RUNS = re.compile(r"[A-Za-z0-9]+|.", re.DOTALL)
_JSON_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[\w.+-]+')
_BACKSLASHES = r"\\{1,8}"  # JSON inside JSON doubles them.
_LINE_BREAK = r"(?:[\r\n]|\\[rn]|%0[AD]){0,2}"
_AMPERSAND = rf"(?:&|{_BACKSLASHES}u0026)(?:amp;)?"
# Each way to encode a letter or digit, after the byte that every such text holds.
_ESCAPES = ((b"%", "%{:02x}"), (b"\\", "\\u{:04x}"), (b"#", "&#{:d};"), (b"#", "&#x{:x};"))
_ENTITIES: dict[str, list[str]] = {}
for _name, _char in html5.items():
    if _name.endswith(";"):
        _ENTITIES.setdefault(_char, []).append(_name)
# What else may stand for a character: in a form, and in URL-safe base64.
_ALSO = {" ": "+", "+": "- ", "/": "_"}


class Redactor:
    def __init__(self, secrets: Iterable[str]) -> None:
        plain = {secret for secret in secrets if len(secret) >= _SHORTEST}
        self._short = {secret for secret in plain if len(secret) < _DISTINCT}
        hexes = {form for secret in plain for form in (secret.encode().hex(), secret.encode().hex().upper())}
        self._base64 = {form for secret in plain for form in _base64_forms(secret.encode()) if len(form) >= _DISTINCT}
        self._texts = sorted(plain | hexes | self._base64, key=len, reverse=True)
        # A line break may fall inside base64, but not inside both halves of its first characters.
        heads = [form[: 2 * _ANCHOR_CHARS] for form in self._base64]
        halves = {half for head in heads for half in (head[: len(head) // 2], head[len(head) // 2 :])}
        self._anchors = {_anchor(text).encode() for text in plain | hexes | halves}
        self._escaped_anchors = {
            (mark, escaped.encode())
            for secret in plain
            for mark, escape in _ESCAPES
            for escaped in _escaped(_anchor(secret)[:_DISTINCT], escape)
        }

    def __call__(self, data: bytes) -> bytes:
        if not self._suspects(data):
            return data
        clean, found = self._pattern.subn(MASK, data)
        if found and not _is_json(clean) and _is_json(data):
            # A match was a number, or began inside an escape.
            return _JSON_TOKEN.sub(self._redact_token, data)
        return clean

    def _suspects(self, data: bytes) -> bool:
        if any(map(data.__contains__, self._anchors)):
            return True
        return any(mark in data and anchor in data for mark, anchor in self._escaped_anchors)

    def _redact_token(self, match: re.Match[bytes]) -> bytes:
        token = match[0]
        if not self._pattern.search(token):
            return token
        text = jsonio.loads(token).encode(errors="surrogatepass") if token.startswith(b'"') else token
        return jsonio.dumps(self._pattern.sub(MASK, text).decode(errors="surrogatepass"))

    @cached_property
    def _pattern(self) -> re.Pattern[bytes]:
        options = []
        for text in self._texts:
            if text in self._base64:
                pattern = _LINE_BREAK.join(char if char.isalnum() else _run_pattern(char) for char in text)
            else:
                pattern = "".join(map(_run_pattern, _RUNS.findall(text)))
            if text in self._short:
                pattern = rf"(?:(?<![A-Za-z0-9])|(?<=%..)|(?<=\\[nrt])){pattern}(?![A-Za-z0-9])"
            options.append(pattern)
        return re.compile("|".join(options).encode())


def _run_pattern(run: str) -> str:
    if not (run.isascii() and run.isalnum()):
        return f"(?:{'|'.join(map(_char_pattern, run + _ALSO.get(run, '')))})"
    escaped = (re.escape(text) for _, escape in _ESCAPES for text in _escaped(run, escape))
    return f"(?:{run}|{'|'.join(escaped)})"


def _base64_forms(secret: bytes) -> list[str]:
    """The characters that depend on the secret alone, at each of its three alignments."""
    forms = []
    for offset in range(3):
        whole = base64.b64encode(bytes(offset) + secret).decode()
        forms.append(whole[(offset * 8 + 5) // 6 : (offset + len(secret)) * 8 // 6])
    return forms


def _anchor(text: str) -> str:
    runs = (run[:_ANCHOR_CHARS] for run in re.findall("[A-Za-z0-9]+", text))
    return max(runs, key=len, default="")


def _escaped(run: str, escape: str) -> set[str]:
    return {"".join(form.format(ord(char)) for char in run) for form in (escape, escape.replace("x}", "X}"))}


def _char_pattern(char: str) -> str:
    units = char.encode("utf-16-be").hex(" ", 2).split()
    percent = "".join(f"%(?:25)*{byte:02x}" for byte in char.encode())
    unicode = "".join(f"{_BACKSLASHES}u{unit}" for unit in units)
    entity = "|".join([f"#0*{ord(char)};", f"#x0*{ord(char):x};", *_ENTITIES.get(char, ())])
    literal = _BACKSLASHES if char == "\\" else rf"\\{{0,7}}{re.escape(char)}"
    return f"(?i:{percent}|{unicode}|{_AMPERSAND}(?:{entity}))|{literal}"


def _is_json(data: bytes) -> bool:
    try:
        jsonio.loads(data)
    except ValueError:
        return False
    return True
