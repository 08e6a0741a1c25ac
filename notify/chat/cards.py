"""A message as people read it. Everything in a card is plain text, which each platform keeps inert."""

import bisect
import dataclasses
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from notify import event_types
from notify.adapters.base import Message
from notify.chat.wording import WORDS
from reach_core import jsonio

Tone = Literal["good", "bad", "neutral"]
_TONES: dict[str, Tone] = {
    "task.succeeded": "good",
    event_types.ALERT_RESOLVED: "good",
    "task.failed": "bad",
    event_types.ALERT_FIRED: "bad",
    event_types.NEEDS_RECONNECTING: "bad",
}
MARKS = {"good": "✅ ", "bad": "❌ ", "neutral": ""}
_MAX_TEXT = 30_000  # More than any platform takes.
_MAX_FACT = 200
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class Card:
    title: str
    tone: Tone
    text: str
    words: dict[str, str]
    facts: list[tuple[str, str]] = field(default_factory=list)
    link: str = ""  # Always the product's own.


def of_message(message: Message, language: str) -> Card:
    words, data = WORDS[language], message.data
    facts = _facts(message) if message.type.startswith("task.") else {"tenant": data.get("tenant")}
    return Card(
        title=words[message.type],
        tone=_TONES.get(message.type, "neutral"),
        text=_readable(_content(message, words), _MAX_TEXT),
        words=words,
        facts=[(words[name], text) for name, value in facts.items() if (text := _readable(value, _MAX_FACT))],
        link=data.get("link", "") if message.type in event_types.ALERTS else "",
    )


def fitted(card: Card, render: Callable[[Card], Any], max_bytes: int) -> Any:
    """What `render` makes of the card, with as much of its text as keeps the JSON within the limit."""

    def cut_to(length: int) -> Any:
        if length >= len(card.text):
            return render(card)
        return render(dataclasses.replace(card, text=card.text[:length] + card.words["cut"]))

    def size(length: int) -> int:
        return len(jsonio.dumps(cut_to(length)))

    if size(len(card.text)) <= max_bytes:
        return render(card)
    return cut_to(max(0, bisect.bisect(range(len(card.text)), max_bytes, key=size) - 1))


def _content(message: Message, words: dict[str, str]) -> Any:
    data = message.data
    match message.type:
        case "task.succeeded":
            return data["result"]
        case "task.failed" | "task.cancelled" | "task.requeued":
            error = data.get("error")
            return error.get("message", error) if isinstance(error, dict) else error
        case event_types.TEST:
            return words["tested"]
        case event_types.CHAT_REFUSAL:
            return words[data["reason"]]
        case event_types.NEEDS_RECONNECTING:
            return f"{data['name']}: {data['reason']}"
    return data.get("summary") or data.get("message") or data.get("text")


def _facts(message: Message) -> dict[str, Any]:
    task = message.data
    if message.type not in event_types.RESULTS:
        return {"task": str(task["id"])}
    started = task["started_at"]
    return {
        "progress": task["progress"] if message.type == "task.failed" else None,
        "skills": ", ".join(task["skills"]),
        "agent": task["agent"],
        "waited": _duration(((started or task["finished_at"]) - task["created_at"]).total_seconds()),
        "ran": started and _duration((task["finished_at"] - started).total_seconds()),
        "task": str(task["id"]),
    }


def _duration(seconds: float) -> str:
    if seconds < 1:
        return f"{max(seconds, 0) * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.1f} min"


def _readable(value: Any, limit: int) -> str:
    if value is None:
        return ""
    if isinstance(value, dict) and len(value) == 1 and isinstance(value.get("text"), str):
        value = value["text"]
    text = ""
    for line in _lines(value, ""):
        text += line[: limit + 1] + "\n"
        if len(text) > limit + 1:
            text = text[:limit] + "…"
            break
    return _UNPRINTABLE.sub("", text).strip()


def _lines(value: Any, indent: str) -> Iterator[str]:
    """Objects and arrays as an outline, which reads better in a chat than JSON does."""
    if not (isinstance(value, dict | list) and value):
        yield jsonio.as_text(value)
    elif isinstance(value, list):
        for item in value:
            lines = _lines(item, indent + "  ")
            yield f"{indent}- {next(lines).lstrip()}"
            yield from lines
    else:
        for key, item in value.items():
            nested = isinstance(item, dict | list) and item
            yield f"{indent}{key}:" if nested else f"{indent}{key}: {next(_lines(item, ''))}"
            if nested:
                yield from _lines(item, indent + "  ")
