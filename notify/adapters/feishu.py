"""Feishu and Lark: custom bots in a group, and apps that subscribe to message events."""

import base64
import hashlib
import hmac
import re
import time
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import msgspec
from cryptography.hazmat.primitives import padding
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from django.conf import settings

from notify.adapters import posting
from notify.adapters.base import Message, Outcome, register
from notify.chat import cards, platforms
from notify.chat.platforms import BotAdapter, Challenge, GroupWebhook, Incoming, NotFromPlatform, is_recent, same
from reach_core import jsonio, outbound, shapes
from reach_core.errors import InvalidRequest
from reach_core.hot import Request
from reach_core.hot.messages import parse_json
from reach_core.shapes import Label

if TYPE_CHECKING:
    from notify.models import Bot, Endpoint

# The limits are 20 KB for a webhook and 30 KB for an app, counted after Feishu has expanded the card.
_MAX_BYTES = 18_000
_COLOURS = {"good": "green", "bad": "red", "neutral": "blue"}
_THROTTLED = (11232, 230020, 99991400)
_MENTION_TAG = re.compile(r"<(?=[\s/]*+at\b)", re.IGNORECASE)
# The last retry comes after about seven hours, and may carry the first signature.
_FRESH_SECONDS = 86400


def _plain(text: str, **style: str) -> dict[str, Any]:
    # Plain text should not be parsed at all. A mention is defused as well, because everyone would feel a mistake.
    return {"tag": "plain_text", "content": _MENTION_TAG.sub("＜", text), **style}


def _render(card: cards.Card) -> dict[str, Any]:
    elements: list[dict[str, Any]] = [{"tag": "div", "text": _plain(card.text)}] if card.text else []
    if card.link:
        behaviour = {"type": "open_url", "default_url": card.link}
        elements.append({"tag": "button", "text": _plain(card.words["open"]), "behaviors": [behaviour]})
    if facts := "\n".join(f"{name}: {value}" for name, value in card.facts):
        elements.append({"tag": "div", "text": _plain(facts, text_size="notation", text_color="grey")})
    header = {"title": _plain(card.title), "template": _COLOURS[card.tone]}
    return {"schema": "2.0", "header": header, "body": {"elements": elements}}


def _judged(reply: outbound.Reply) -> Outcome:
    outcome, answer = posting.judged(reply), jsonio.object_in(reply.body)
    if (code := answer.get("code", answer.get("StatusCode"))) not in (0, None):
        outcome.error = f"Feishu answered error {code}: {answer.get('msg')}"
        if code in _THROTTLED:
            outcome.pause = max(outcome.pause or 0, 5)
    elif code is None and not outcome.error:
        outcome.error = "The answer is not Feishu's: it has no `code`."
    return outcome


@register
class FeishuWebhook(GroupWebhook):
    name = "feishu"
    label = "Feishu or Lark"
    rates = ((5, 1), (100, 60))

    async def send(self, message: Message, to: "Endpoint") -> Outcome:
        card = cards.fitted(cards.of_message(message, to.language), _render, _MAX_BYTES)
        payload = {"msg_type": "interactive", "card": card}
        if to.secret:
            timestamp = str(int(time.time()))
            signature = hmac.digest(f"{timestamp}\n{to.secret.reveal()}".encode(), b"", "sha256")
            payload |= {"timestamp": timestamp, "sign": base64.b64encode(signature).decode()}
        return _judged(await posting.post(to.full_url, payload, guarded=to.guarded))


class _UserId(msgspec.Struct):
    open_id: Label = ""


class _Sender(msgspec.Struct):
    sender_type: str
    sender_id: _UserId


class _Mention(msgspec.Struct):
    key: str
    name: str = ""


class _Message(msgspec.Struct):
    message_id: Label
    chat_id: Label
    chat_type: str
    content: str
    thread_id: Label | None = None
    mentions: list[_Mention] | None = None


class _Piece(msgspec.Struct):
    text: str = ""
    user_id: str = ""


class _Content(msgspec.Struct):
    text: str = ""
    title: str = ""
    content: list[list[_Piece]] = []


class _Event(msgspec.Struct):
    sender: _Sender
    message: _Message


@register
class FeishuBot(BotAdapter):
    name = "feishu_bot"
    rates = ((5, 1),)

    @property
    def api(self) -> str:
        return settings.REACH_FEISHU_API_URL

    def receive(self, bot: "Bot", request: Request, body: bytes) -> Incoming | Challenge | None:
        raw = _decrypted(body, bot.secret.reveal())
        # Feishu does not sign the challenge.
        if raw.get("type") == "url_verification" and same(raw.get("token"), bot.token.reveal()):
            return shapes.convert(raw, Challenge)
        timestamp = request.header(b"x-lark-request-timestamp")
        signed = (timestamp + request.header(b"x-lark-request-nonce") + bot.secret.reveal()).encode() + body
        signature = hashlib.sha256(signed).hexdigest()
        if not (is_recent(timestamp, _FRESH_SECONDS) and same(request.header(b"x-lark-signature"), signature)):
            raise NotFromPlatform
        header = raw.get("header")
        if not isinstance(header, dict) or header.get("event_type") != "im.message.receive_v1":
            return None
        if not same(header.pop("token", None), bot.token.reveal()):
            raise NotFromPlatform
        event = shapes.convert(raw.get("event"), _Event)
        message = event.message
        if event.sender.sender_type != "user" or not (message.chat_type == "p2p" or message.mentions):
            return None
        return Incoming(
            id=message.message_id,
            user=event.sender.sender_id.open_id,
            session=f"{message.chat_id}:{message.thread_id}" if message.thread_id else message.chat_id,
            text=_as_typed(message),
            raw=raw,
            reply_to={"chat": message.chat_id, "message": message.message_id},
        )

    async def post(self, bot: "Bot", card: cards.Card, to: dict[str, Any], message_id: str) -> Outcome:
        def render(card: cards.Card) -> dict[str, str]:
            return {"msg_type": "interactive", "content": jsonio.dumps(_render(card)).decode(), "uuid": message_id}

        async def reply(token: str) -> Outcome:
            url = f"{self.api}/open-apis/im/v1/messages/{quote(to['message'], safe='')}/reply"
            login = {"Authorization": f"Bearer {token}"}
            return _judged(await posting.post(url, cards.fitted(card, render, _MAX_BYTES), login, guarded=False))

        return await platforms.with_token(bot, self._token, reply)

    async def _token(self, bot: "Bot") -> tuple[str, float] | Outcome:
        app = {"app_id": bot.app_id, "app_secret": bot.app_secret.reveal()}
        reply = await posting.post(f"{self.api}/open-apis/auth/v3/tenant_access_token/internal", app, guarded=False)
        answer = jsonio.object_in(reply.body)
        return (answer["tenant_access_token"], answer["expire"]) if "tenant_access_token" in answer else _judged(reply)


@register
class LarkBot(FeishuBot):
    name = "lark_bot"

    @property
    def api(self) -> str:
        return settings.REACH_LARK_API_URL


def _decrypted(body: bytes, key: str) -> dict[str, Any]:
    try:
        sealed = base64.b64decode(parse_json(body)["encrypt"])
        cipher = Cipher(algorithms.AES(hashlib.sha256(key.encode()).digest()), modes.CBC(sealed[:16])).decryptor()
        unpadder = padding.PKCS7(128).unpadder()
        opened = unpadder.update(cipher.update(sealed[16:]) + cipher.finalize()) + unpadder.finalize()
        return shapes.convert(parse_json(opened), dict[str, Any])
    except (InvalidRequest, KeyError, TypeError, ValueError):
        raise NotFromPlatform from None


def _as_typed(message: _Message) -> str:
    """The words of a text or rich-text message. Mentions are placeholders, and those at the start address the bot."""
    try:
        content = shapes.convert(parse_json(message.content.encode(errors="replace")), _Content)
    except InvalidRequest:
        return ""  # Another kind of message, such as a forwarded chat.
    lines = ("".join(piece.text or piece.user_id for piece in row) for row in content.content)
    text = content.text or "\n".join([content.title, *lines])
    names = {mention.key: f"@{mention.name}" for mention in message.mentions or ()}
    text = re.sub(r"^(\s*@_user_\d+)+", "", text)
    return re.sub(r"@_user_\d+", lambda key: names.get(key[0], key[0]), text).strip()
