"""Slack: incoming webhooks, and apps that use the Events API."""

import hmac
import html
import re
from typing import TYPE_CHECKING, Any

import msgspec
from django.conf import settings

from notify.adapters import posting
from notify.adapters.base import Message, Outcome, register
from notify.chat import cards
from notify.chat.platforms import BotAdapter, Challenge, GroupWebhook, Incoming, NotFromPlatform, is_recent, same
from reach_core import jsonio, outbound, shapes
from reach_core.hot import Request
from reach_core.hot.messages import parse_json
from reach_core.shapes import Label

if TYPE_CHECKING:
    from notify.models import Bot, Endpoint

_RATES = ((1, 1),)
_MAX_BYTES = 12_000
_SECTION = 3000  # Characters, after escaping.
_LEADING_MENTIONS = re.compile(r"^(\s*<@[^>]*>)+")
_LINK = re.compile(r"<((?:https?|mailto):[^|<>]*)(?:\|([^<>]*))?>")


def _plain(text: str) -> dict[str, Any]:
    return {"type": "plain_text", "text": html.escape(text, quote=False), "emoji": False}


def _sections(text: str) -> list[str]:
    """Split where the escaped text would pass a section's limit, at a line's end if one is near."""
    sections = []
    while text:
        length = _SECTION
        while (over := len(html.escape(text[:length], quote=False).encode("utf-16-le")) // 2 - _SECTION) > 0:
            length = min(length, len(text)) - max(1, over // 5)
        if length < len(text):
            length = text.rfind("\n", length // 2, length) + 1 or length
        sections.append(text[:length].strip("\n"))
        text = text[length:]
    return [section for section in sections if section.strip()]


def _render(card: cards.Card) -> dict[str, Any]:
    title = cards.MARKS[card.tone] + card.title
    blocks: list[dict[str, Any]] = [{"type": "header", "text": _plain(title)}]
    blocks += [{"type": "section", "text": _plain(section)} for section in _sections(card.text)]
    if card.link:
        link = f"<{html.escape(card.link, quote=False)}|{card.words['open']}>"
        blocks.append({"type": "section", "text": {"type": "mrkdwn", "text": link, "verbatim": True}})
    if card.facts:
        blocks.append({"type": "context", "elements": [_plain(f"{name}: {value}") for name, value in card.facts]})
    # Slack parses `text` for mentions, so it holds none of the task's words.
    return {"text": title, "blocks": blocks, "unfurl_links": False, "unfurl_media": False}


def _judged(reply: outbound.Reply) -> Outcome:
    """The Web API answers JSON, with 200 even for a failure. A webhook answers a word."""
    outcome, answer = posting.judged(reply), jsonio.object_in(reply.body)
    if outcome.error or not (answer.get("ok") is True or reply.body.strip() == b"ok"):
        reason = str(answer.get("error") or outcome.response[:100])
        outcome.error = f"Slack answered {reply.status}: {reason}"
        outcome.permanent = reason in ("invalid_blocks", "invalid_payload", "msg_too_long", "is_archived")
    return outcome


@register
class SlackWebhook(GroupWebhook):
    name = "slack"
    label = "Slack"
    rates = _RATES

    async def send(self, message: Message, to: "Endpoint") -> Outcome:
        payload = cards.fitted(cards.of_message(message, to.language), _render, _MAX_BYTES)
        return _judged(await posting.post(to.full_url, payload, guarded=to.guarded))


class _Envelope(msgspec.Struct):
    type: str
    challenge: str = ""
    event: dict[str, Any] = {}


class _Message(msgspec.Struct):
    channel: Label
    ts: Label
    user: Label
    text: str = ""
    thread_ts: Label = ""


@register
class SlackBot(BotAdapter):
    name = "slack_bot"
    rates = _RATES

    def receive(self, bot: "Bot", request: Request, body: bytes) -> Incoming | Challenge | None:
        timestamp = request.header(b"x-slack-request-timestamp")
        digest = hmac.digest(bot.secret.reveal().encode(), f"v0:{timestamp}:".encode() + body, "sha256")
        if not (is_recent(timestamp, 300) and same(request.header(b"x-slack-signature"), f"v0={digest.hex()}")):
            raise NotFromPlatform
        raw = parse_json(body)
        envelope = shapes.convert(raw, _Envelope)
        if envelope.type == "url_verification":
            return Challenge(envelope.challenge)
        event = envelope.event
        direct = event.get("type") == "message" and event.get("channel_type") == "im"
        written = event.get("subtype") in (None, "file_share", "thread_broadcast") and not event.get("bot_id")
        if not (written and (direct or event.get("type") == "app_mention")):
            return None
        message = shapes.convert(event, _Message)
        thread = message.thread_ts or ("" if direct else message.ts)
        return Incoming(
            id=f"{message.channel}:{message.ts}",  # One message can come as two events, each with its own id.
            user=message.user,
            session=f"{message.channel}:{thread}" if thread else message.channel,
            text=_as_typed(message.text),
            raw={key: value for key, value in raw.items() if key != "token"},
            reply_to={"chat": message.channel, "thread": thread},
        )

    async def post(self, bot: "Bot", card: cards.Card, to: dict[str, Any], message_id: str) -> Outcome:
        payload = cards.fitted(card, _render, _MAX_BYTES) | {"channel": to["chat"]}
        if to["thread"]:
            payload["thread_ts"] = to["thread"]
        url, login = f"{settings.REACH_SLACK_API_URL}/chat.postMessage", f"Bearer {bot.token.reveal().strip()}"
        return _judged(await posting.post(url, payload, {"Authorization": login}, guarded=False))


def _as_typed(text: str) -> str:
    """Slack wraps links and escapes three characters."""
    text = _LINK.sub(_link_as_typed, _LEADING_MENTIONS.sub("", text))
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&").strip()


def _link_as_typed(link: re.Match[str]) -> str:
    url, label = link.groups()
    return url if not label else label if url.endswith(label) else f"{label} ({url})"
