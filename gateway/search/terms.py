"""Text as search terms: stems of words, and single characters and pairs for scripts written without spaces."""

import functools
import re
import unicodedata

import Stemmer

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\u0e00-\u0e7f\U00020000-\U0002ffff"
_TERM = re.compile(rf"([{_UNSPACED}]+)|([^\W\d_{_UNSPACED}]+|\d+)")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


@functools.lru_cache(maxsize=50_000)
def _stems(word: str) -> tuple[str, ...]:
    """`getUser` gives its parts and itself, so that both `git hub` and `github` find `GitHub`."""
    parts = _HUMP.split(word)
    words = [part.casefold() for part in (parts if len(parts) == 1 else [*parts, word])]
    return tuple(Stemmer.Stemmer("english", 0).stemWords(words))  # A stemmer cannot be shared by threads.


def terms(text: str) -> list[str]:
    found: list[str] = []
    for run, word in _TERM.findall(unicodedata.normalize("NFKC", text)):
        if run:
            found += run
            found += [run[place : place + 2] for place in range(len(run) - 1)]
        else:
            found += _stems(word[:60])
    return found
