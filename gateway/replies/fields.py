"""What a field's name and values say about its worth to a reader."""

import functools
import re
from typing import Any

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_A-Za-z]+")
_HANDLE = re.compile(r"[a-z][a-z0-9+.\-]*://\S{1,2000}|(?=\D*\d)[!-~]{1,128}", re.ASCII)

_IDS = frozenset("id ids uid uuid guid key sku sha hash slug ref arn identifier number code token cursor".split())
_NAMES = frozenset("name title subject summary login username label headline message msg error".split())
_STATES = frozenset("state status phase level severity priority result outcome conclusion".split())
_FACTS = frozenset(
    "type kind count total amount price value score quantity currency reason namespace path email date time timestamp"
    " created updated description text content body passage snippet".split()
)
_LINKS = frozenset("url urls uri href link links self avatar icon thumbnail etag".split())
_CHINESE = (
    (("编号", "单号", "编码", "代码"), 9),
    (("名称", "标题", "姓名", "状态"), 8),
    (("时间", "日期", "金额", "数量", "类型", "内容"), 5),
)

PLAIN, NOISE = 3, 0


@functools.lru_cache(maxsize=4096)
def _worth(key: str) -> int:
    words = [word.lower() for word in _WORD.findall(key)] or [""]
    last, alone = words[-1], len(words) == 1
    if last in _LINKS:
        return 2 if alone else NOISE
    if last in _IDS:
        return 10 if alone else 4
    if last in _NAMES or last in _STATES:
        return 9 if alone else 6
    if last in _FACTS or (last in ("at", "on") and not alone):
        return 5 if alone or words[0] in _FACTS else 4
    return next((worth for endings, worth in _CHINESE if last.endswith(endings)), PLAIN)


def worth(key: str) -> int:
    """From 0 for a link to 10 for an id."""
    return _worth(key[-60:])


def names_an_id(key: str) -> bool:
    return _names_an_id(key[-60:])


@functools.lru_cache(maxsize=4096)
def _names_an_id(key: str) -> bool:
    words = _WORD.findall(key)
    return bool(words) and words[-1].lower() in _IDS


def is_handle(key: str, text: str) -> bool:
    """Whether a string is useless unless whole: an id, a URL, a date, a number in quotes."""
    if len(text) > 2100:
        return False
    return _HANDLE.fullmatch(text) is not None or (names_an_id(key) and (len(text) < 100 or " " not in text))


def is_blank(value: Any) -> bool:
    return value is None or (not value and type(value) in (str, list, dict))
