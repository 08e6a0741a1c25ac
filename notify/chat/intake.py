"""A message to a bot is stored and acknowledged at once. A worker then picks its skills and submits it."""

import logging
from datetime import timedelta
from typing import Any
from uuid import UUID

import msgspec
from django.db.models import QuerySet
from django.utils import timezone

from dispatch import actions
from dispatch.submitting import QueueFull, Submission, TaskRequest
from notify import adapters, event_types, outbox
from notify.chat import skills
from notify.chat.platforms import BotAdapter, Incoming
from notify.models import Bot, ChatMessage
from reach_core import db, rows, runtime
from reach_core.batching import shared_commits
from reach_core.errors import STORE_DOWN, ReachError
from reach_core.jobs import job

logger = logging.getLogger(__name__)

_BATCH = 100
_CLAIM = timedelta(seconds=skills.CLASSIFIER_SECONDS + 10)


def adapter_of(bot: Bot) -> BotAdapter:
    adapter = adapters.named(f"{bot.type}_bot")
    assert isinstance(adapter, BotAdapter)
    return adapter


def _store(received: list[tuple[Bot, Incoming]]) -> list[None]:
    messages = [ChatMessage(bot=bot, platform_id=said.id[:200], content=said) for bot, said in received]
    rows.insert(messages, ignore_conflicts=True)
    take_in.wake()
    return [None] * len(received)


store = shared_commits(_store).submit


@job(every=5)
async def take_in() -> float | None:
    due = ChatMessage.objects.filter(due_at__lte=timezone.now())
    if not await db.run(due.exists):
        return None
    for message in await db.run(db.committed, _claim, due):
        runtime.spawn(_handle(message))
    return 0


def _claim(due: QuerySet[ChatMessage]) -> list[ChatMessage]:
    locked = due.select_for_update(skip_locked=True, of=["self"]).select_related("bot__tenant")
    messages = list(locked.order_by("due_at")[:_BATCH])
    ChatMessage.objects.filter(pk__in=[message.pk for message in messages]).update(due_at=timezone.now() + _CLAIM)
    return messages


async def _handle(message: ChatMessage) -> None:
    bot, said = message.bot, msgspec.convert(message.content, Incoming)
    destination = {"bot": str(bot.public_id), **said.reply_to}
    try:
        refusal = await _submit(message.pk, bot, said, destination)
        await _close((message, destination, refusal))
    except STORE_DOWN as error:
        logger.warning("A chat message cannot reach a store, and will be tried again: %s", error)


async def _submit(message_id: UUID, bot: Bot, said: Incoming, destination: dict[str, Any]) -> str:
    """Why it was refused, if it was. The receipt of one that is accepted is the task's first event."""
    user_id, session_id = f"{bot.type}:{said.user}"[:200], f"{bot.type}:{said.session}"[:200]
    if not (wanted := await skills.choose(bot, said.text, user_id, session_id)):
        return "unsupported"
    request = TaskRequest(
        skills=wanted,
        input={"text": said.text, "platform": bot.type, "raw": said.raw},
        user_id=user_id,
        session_id=session_id,
        idempotency_key=f"chat:{message_id}",
    )
    try:
        await actions.submit_one(Submission(bot.tenant, request, bot.type, {adapter_of(bot).name: destination}))
    except QueueFull:
        return "busy"
    except ReachError as error:
        # A worker submitted it and died, and the classifier now says something else.
        if error.code != "idempotency_key_reused":
            logger.warning("The bot %s refused a message: %s", bot.name, error.message)
            return "unsupported"
    return ""


def _mark_handled(handled: list[tuple[ChatMessage, dict[str, Any], str]]) -> list[None]:
    for message, destination, refusal in handled:
        first = ChatMessage.objects.filter(pk=message.pk, due_at__isnull=False).update(due_at=None, content=None)
        if first and refusal:
            said = {"type": event_types.CHAT_REFUSAL, "data": {"reason": refusal}}
            outbox.add([outbox.to_destination(adapter_of(message.bot), message.bot.tenant_id, destination, **said)])
    return [None] * len(handled)


_close = shared_commits(_mark_handled).submit
