"""DingTalk: custom robots in a group, and app robots that receive messages over HTTP."""

import base64
import hmac
import time
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import urlencode

import msgspec
from django.conf import settings

from notify.adapters import posting
from notify.adapters.base import Message, Outcome, register
from notify.chat import cards, platforms
from notify.chat.platforms import BotAdapter, GroupWebhook, Incoming, NotFromPlatform, is_recent, same
from reach_core import crypto, jsonio, outbound, shapes
from reach_core.errors import InvalidRequest
from reach_core.hot import Request
from reach_core.hot.messages import parse_json
from reach_core.shapes import Label

if TYPE_CHECKING:
    from notify.models import Bot, Endpoint

_RATES = ((20, 60),)
_MAX_BYTES = 14_000  # A robot takes about 20,000, and the app API 15,000.
_BLOCKED_SECONDS = 600
_THROTTLED = ("410100", "130101")
_DEAD = ("400101", "400102", "400106", "400013")
_CONTENT_REFUSED = ("430101", "430102", "430103", "430104")
_GROUP = "2"


def _text(card: cards.Card) -> str:
    """DingTalk documents no way to escape its markdown, so a card is laid out as plain text."""
    facts = "\n".join(f"{name}: {value}" for name, value in card.facts)
    return "\n\n".join(filter(None, [cards.MARKS[card.tone] + card.title, card.text, card.link, facts]))


def _signature(timestamp: str, secret: str) -> str:
    return base64.b64encode(hmac.digest(secret.encode(), f"{timestamp}\n{secret}".encode(), "sha256")).decode()


async def _post_to_robot(url: str, card: cards.Card, message_id: str, guarded: bool) -> Outcome:
    def render(card: cards.Card) -> dict[str, Any]:
        return {"msgtype": "text", "text": {"content": _text(card)}, "at": {"isAtAll": False}, "msgUuid": message_id}

    reply = await posting.post(url, cards.fitted(card, render, _MAX_BYTES), guarded=guarded)
    outcome, answer = posting.judged(reply), jsonio.object_in(reply.body)
    if "errcode" not in answer:
        outcome.error = outcome.error or "The answer is not DingTalk's: it has no `errcode`."
    elif (code := str(answer["errcode"])) != "0":
        outcome.error = f"DingTalk answered error {code}: {answer.get('errmsg')}"
        outcome.gone, outcome.permanent = code in _DEAD, code in _CONTENT_REFUSED
        outcome.pause = _BLOCKED_SECONDS if code in _THROTTLED else outcome.pause
    return outcome


def _judged_by_api(reply: outbound.Reply) -> Outcome:
    outcome, answer = posting.judged(reply), jsonio.object_in(reply.body)
    if answer.get("code"):
        outcome.error = f"DingTalk answered error {answer['code']}: {answer.get('message')}"
    return outcome


@register
class DingTalkWebhook(GroupWebhook):
    name = "dingtalk"
    label = "DingTalk"
    rates = _RATES

    async def send(self, message: Message, to: "Endpoint") -> Outcome:
        url = to.full_url
        if to.secret:
            timestamp = str(int(time.time() * 1000))
            signed = urlencode({"timestamp": timestamp, "sign": _signature(timestamp, to.secret.reveal())})
            url += ("&" if "?" in url else "?") + signed
        return await _post_to_robot(url, cards.of_message(message, to.language), message.id, to.guarded)


class _Piece(msgspec.Struct):
    text: str = ""


class _Content(msgspec.Struct, rename="camel"):
    content: str = ""
    recognition: str = ""  # Of a voice message.
    rich_text: list[_Piece] = []


class _Message(msgspec.Struct, rename="camel"):
    msg_id: Label
    conversation_id: Label
    sender_id: Label
    session_webhook: Annotated[str, msgspec.Meta(pattern=r"^[!-~]{1,2000}\Z")]
    session_webhook_expired_time: int
    conversation_type: str = _GROUP
    sender_staff_id: Label = ""
    chatbot_user_id: str = ""
    robot_code: Label = ""
    text: _Content | None = None
    content: _Content | None = None


@register
class DingTalkBot(BotAdapter):
    name = "dingtalk_bot"
    rates = _RATES

    def receive(self, bot: "Bot", request: Request, body: bytes) -> Incoming | None:
        timestamp = request.header(b"timestamp")
        signed = same(request.header(b"sign"), _signature(timestamp, bot.app_secret.reveal()))
        if not (signed and is_recent(timestamp, 3600, per_second=1000)):
            raise NotFromPlatform
        raw = shapes.convert(parse_json(body or b"{}"), dict[str, Any])
        if "msgId" not in raw:
            return None
        message = shapes.convert(raw, _Message)
        if message.sender_id == message.chatbot_user_id:
            return None
        # The signature does not cover the body, so the body must not choose where results go.
        if not message.session_webhook.startswith(f"{settings.REACH_DINGTALK_ROBOT_URL}/robot/"):
            raise InvalidRequest("sessionWebhook is not a robot's address under REACH_DINGTALK_ROBOT_URL.")
        said = message.text or message.content or _Content()
        return Incoming(
            id=message.msg_id,
            user=message.sender_staff_id or message.sender_id,
            session=message.conversation_id,
            text=(said.content or said.recognition or "".join(piece.text for piece in said.rich_text)).strip(),
            raw={key: value for key, value in raw.items() if key != "sessionWebhook"},
            reply_to={
                "chat": message.conversation_id,
                "webhook": crypto.encrypt(message.session_webhook),
                "expires": message.session_webhook_expired_time,
                "robot": message.robot_code,
                "user": "" if message.conversation_type == _GROUP else message.sender_staff_id,
            },
        )

    async def post(self, bot: "Bot", card: cards.Card, to: dict[str, Any], message_id: str) -> Outcome:
        if (time.time() + settings.REACH_DELIVERY_TIMEOUT_S) * 1000 < to["expires"]:
            return await _post_to_robot(crypto.decrypt(to["webhook"]), card, message_id, guarded=False)
        if not bot.app_id:
            return Outcome("The conversation's webhook has expired. Give the bot its app ID.", permanent=True)
        path, whom = (
            ("oToMessages/batchSend", {"userIds": [to["user"]]})
            if to["user"]
            else ("groupMessages/send", {"openConversationId": to["chat"]})
        )

        def render(card: cards.Card) -> dict[str, Any]:
            content = jsonio.dumps({"content": _text(card)}).decode()
            return {"robotCode": to["robot"] or bot.app_id, "msgKey": "sampleText", "msgParam": content, **whom}

        async def send(token: str) -> Outcome:
            url, login = f"{settings.REACH_DINGTALK_API_URL}/v1.0/robot/{path}", {"x-acs-dingtalk-access-token": token}
            return _judged_by_api(await posting.post(url, cards.fitted(card, render, _MAX_BYTES), login, guarded=False))

        return await platforms.with_token(bot, _token, send)


async def _token(bot: "Bot") -> tuple[str, float] | Outcome:
    app = {"appKey": bot.app_id, "appSecret": bot.app_secret.reveal()}
    reply = await posting.post(f"{settings.REACH_DINGTALK_API_URL}/v1.0/oauth2/accessToken", app, guarded=False)
    answer = jsonio.object_in(reply.body)
    return (answer["accessToken"], answer["expireIn"]) if "accessToken" in answer else _judged_by_api(reply)
