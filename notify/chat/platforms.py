"""What a chat platform's module provides: an adapter for its group webhooks, and one for its bots."""

import hmac
import time
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Collection
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit
from uuid import UUID

import msgspec

from notify import event_types, lookups
from notify.adapters.base import HIDDEN, EndpointAdapter, Message, Outcome, ReplyAdapter
from notify.chat import cards
from reach_core.errors import Unauthenticated
from reach_core.hot import Request

if TYPE_CHECKING:
    from notify.models import Bot


class Incoming(msgspec.Struct):
    """A person's message to a bot."""

    id: str  # The same if the platform sends it again.
    user: str
    session: str
    text: str
    raw: Any  # As the platform sent it, without its secrets.
    reply_to: dict[str, Any]  # `chat`, and whatever else `post` needs.


class Challenge(msgspec.Struct):
    challenge: str


class NotFromPlatform(Unauthenticated):
    """One answer for every cause, so that it teaches a forger nothing."""

    def __init__(self) -> None:
        super().__init__("This request could not be verified. Check the bot's secrets and this server's clock.")


class GroupWebhook(EndpointAdapter):
    in_flight = 1

    def shown(self, url: str) -> str:
        parts = urlsplit(url)
        return f"{parts.scheme}://{parts.netloc}/{HIDDEN}"


class BotAdapter(ReplyAdapter):
    in_flight = 1

    @abstractmethod
    def receive(self, bot: "Bot", request: Request, body: bytes) -> Incoming | Challenge | None:
        """Verify and read a request. None is an event that needs only an acknowledgement."""

    @abstractmethod
    async def post(self, bot: "Bot", card: cards.Card, to: dict[str, Any], message_id: str) -> Outcome: ...

    def events(self, to: dict[str, Any]) -> Collection[str]:
        return ("task.created", *event_types.RESULTS)

    def place(self, to: dict[str, Any]) -> str:
        return f"{to['bot']}:{to['chat']}"

    async def send(self, message: Message, to: dict[str, Any]) -> Outcome:
        if not (bot := (await lookups.bots()).get(UUID(to["bot"]))):
            return Outcome("The bot is disabled or has been deleted.", permanent=True)
        return await self.post(bot, cards.of_message(message, bot.language), to, message.id)


def same(given: object, expected: str) -> bool:
    return isinstance(given, str) and hmac.compare_digest(given.encode(errors="replace"), expected.encode())


def is_recent(timestamp: str, seconds: float, per_second: int = 1) -> bool:
    is_number = timestamp.isascii() and timestamp.isdigit() and len(timestamp) < 20
    return is_number and abs(time.time() - int(timestamp) / per_second) <= seconds


_tokens: dict[int, tuple[object, str, float]] = {}
_TOKEN_MARGIN = 300


async def with_token(
    bot: "Bot",
    fetch: Callable[["Bot"], Awaitable[tuple[str, float] | Outcome]],
    use: Callable[[str], Awaitable[Outcome]],
) -> Outcome:
    """Use the app's access token. `fetch` gives a new one and its lifetime, and is asked again after a failure."""
    app = (bot.app_id, bot.app_secret)
    held_for, token, expires = _tokens.get(bot.pk, (None, "", 0))
    if held_for != app or expires < time.monotonic():
        if isinstance(fetched := await fetch(bot), Outcome):
            return Outcome(f"No access token. {fetched.error}", fetched.status, pause=fetched.pause)
        token, lifetime = fetched
        _tokens[bot.pk] = (app, token, time.monotonic() + lifetime - _TOKEN_MARGIN)
    outcome = await use(token)
    if outcome.error and outcome.pause is None:
        _tokens.pop(bot.pk, None)
    return outcome
