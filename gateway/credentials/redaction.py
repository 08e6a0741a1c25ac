"""Removes secrets from bytes, in whatever encoding an upstream echoes them.

Encoders leave letters and digits alone, or else encode every one in the same way. So one pass in search
of such runs, the anchors, proves that a reply is clean, and only one that fails meets a regular expression.
"""

import base64
import re
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from html.entities import html5

from ahocorasick_rs import BytesAhoCorasick, MatchKind

from reach_core import jsonio

MASK = b"[redacted]"
_SHORTEST = 4  # Shorter ones are placeholders, such as the password `x`, and occur in any text.
_DISTINCT = 8  # A shorter secret counts only as a whole word.
_ANCHOR_CHARS = 16

_WORD = re.compile("[A-Za-z0-9]+")
_JSON_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[\w.+-]+')
_BACKSLASHES = r"\\{1,8}"  # JSON inside JSON doubles them.
_LINE_BREAK = r"(?:[\r\n]|\\[rn]|%0[AD]){0,2}"
_AMPERSAND = rf"(?:&|{_BACKSLASHES}u0026)(?:amp;)?"
# How a letter or digit may be written.
_SPELLINGS = ("{:c}", "%{:02x}", "%{:02X}", "\\u{:04x}", "\\u{:04X}", "&#{:d};", "&#x{:x};", "&#x{:X};")
# What else may stand for a character: in a form, and in URL-safe base64.
_ALSO = {" ": "+", "+": "- ", "/": "_"}


class _Form:
    """A secret with its letters and digits spelt in one way, and any other character in every way."""

    def __init__(self, text: str, spelling: str = "{:c}") -> None:
        self.text = text
        self._spelling = spelling
        self.anchors = [self._anchor(text)]

    def remove(self, data: bytes) -> bytes:
        if len(self.text) >= _DISTINCT:
            data = data.replace(self.text.encode(), MASK)
        return self._pattern.sub(MASK, data) if any(map(data.__contains__, self.anchors)) else data

    def _anchor(self, text: str) -> bytes:
        return self._spelt(max(_WORD.findall(text), key=len, default="")[:_ANCHOR_CHARS]).encode()

    def _spelt(self, word: str) -> str:
        return "".join(map(self._spelling.format, word.encode()))

    @cached_property
    def _pattern(self) -> re.Pattern[bytes]:
        return re.compile(self._source().encode())

    def _source(self) -> str:
        parts = re.findall("([A-Za-z0-9]+)|(.)", self.text, re.DOTALL)
        source = "".join(re.escape(self._spelt(word)) if word else _any_encoding(char) for word, char in parts)
        if len(self.text) >= _DISTINCT:
            return source
        return rf"(?:(?<![A-Za-z0-9])|(?<=%..)|(?<=\\[nrt])){source}(?![A-Za-z0-9])"


class _Base64Form(_Form):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        # A line break may fall inside one half of the first characters, but not inside both.
        half = min(len(text) // 2, _ANCHOR_CHARS)
        self.anchors = [self._anchor(text[:half]), self._anchor(text[half : 2 * half])]

    def _source(self) -> str:
        return _LINE_BREAK.join(char if char.isalnum() else _any_encoding(char) for char in self.text)


class Redactor:
    def __init__(self, secrets: Iterable[str]) -> None:
        longest_first = sorted({secret for secret in secrets if len(secret) >= _SHORTEST}, key=len, reverse=True)
        self._forms = [form for secret in longest_first for form in _forms(secret)]
        anchors = {anchor for form in self._forms for anchor in form.anchors}
        # A secret with no ASCII letter or digit has no anchor. The leftmost kind of match is the one with SIMD.
        self._find = (
            bool
            if b"" in anchors
            else BytesAhoCorasick(list(anchors), matchkind=MatchKind.LeftmostFirst).find_matches_as_indexes
        )

    def __call__(self, data: bytes) -> bytes:
        if not self._find(data):
            return data
        clean = self._remove(data)
        if clean != data and not _is_json(clean) and _is_json(data):
            # A match was a number, or began inside an escape.
            return _JSON_TOKEN.sub(self._redact_token, data)
        return clean

    def _remove(self, data: bytes) -> bytes:
        for form in self._forms:
            data = form.remove(data) if self._find(data) else data
        return data

    def _redact_token(self, match: re.Match[bytes]) -> bytes:
        token = match[0]
        if not self._find(token):
            return token
        text = jsonio.loads(token).encode(errors="surrogatepass") if token.startswith(b'"') else token
        clean = self._remove(text)
        return token if clean == text else jsonio.dumps(clean.decode(errors="surrogatepass"))


def _forms(secret: str) -> Iterator[_Form]:
    yield from (_Form(secret, spelling) for spelling in _SPELLINGS)
    raw = secret.encode()
    yield from (_Form(raw.hex()), _Form(raw.hex().upper()))
    for offset in range(3):
        # The characters that depend on the secret alone, when it begins at this byte of a group of three.
        text = base64.b64encode(bytes(offset) + raw).decode()[(offset * 8 + 5) // 6 : (offset + len(raw)) * 8 // 6]
        if len(text) >= _DISTINCT:
            yield _Base64Form(text)


@cache
def _any_encoding(char: str) -> str:
    return f"(?:{'|'.join(map(_encodings, char + _ALSO.get(char, '')))})"


def _encodings(char: str) -> str:
    percent = "".join(f"%(?:25)*{byte:02x}" for byte in char.encode())
    unicode = "".join(f"{_BACKSLASHES}u{unit}" for unit in char.encode("utf-16-be").hex(" ", 2).split())
    names = [name for name, meant in html5.items() if meant == char and name.endswith(";")]
    entity = "|".join([f"#0*{ord(char)};", f"#x0*{ord(char):x};", *names])
    literal = _BACKSLASHES if char == "\\" else rf"\\{{0,7}}{re.escape(char)}"
    return f"(?i:{percent}|{unicode}|{_AMPERSAND}(?:{entity}))|{literal}"


def _is_json(data: bytes) -> bool:
    try:
        jsonio.loads(data)
    except ValueError:
        return False
    return True
