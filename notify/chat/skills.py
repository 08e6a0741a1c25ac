"""Which skills a chat message asks for: by the bot's keyword rules, its classifier, or its default."""

import asyncio
import logging
import re
import unicodedata
from typing import Annotated, Any

import msgspec

from gateway.pipeline import CallRequest, call_tool
from notify.models import Bot
from reach_core import runtime, shapes
from reach_core.errors import ReachError

logger = logging.getLogger(__name__)

CLASSIFIER_SECONDS = 20
_Skills = Annotated[list[shapes.Label], msgspec.Meta(max_length=50)]


async def choose(bot: Bot, text: str, user_id: str, session_id: str) -> list[str]:
    if matched := by_rules(bot.rules, text):
        return matched
    return (await _classified(bot, text, user_id, session_id) if bot.classifier else None) or bot.skills


def by_rules(rules: list[dict[str, list[str]]], text: str) -> list[str]:
    folded = _folded(text)
    return next((rule["skills"] for rule in rules if any(_holds(folded, word) for word in rule["keywords"])), [])


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().strip()


def _holds(text: str, keyword: str) -> bool:
    """`order` is in "orders" and not in "border". Chinese has no spaces, so there any place counts."""
    word = _folded(keyword)
    start = "(?<![a-z0-9])" if word[0].isascii() and word[0].isalnum() else ""
    return re.search(start + re.escape(word), text) is not None


async def _classified(bot: Bot, text: str, user_id: str, session_id: str) -> list[str]:
    request = CallRequest(bot.tenant, bot.classifier, {"text": text}, bot.type, user_id=user_id, session_id=session_id)
    try:
        # A call that takes too long is left to end and be recorded.
        reply = await asyncio.wait_for(asyncio.shield(runtime.spawn(call_tool(request))), CLASSIFIER_SECONDS)
        if reply.status == "ok":
            return _skills_in(reply.data)
        problem = reply.error.message if reply.error else reply.status
    except TimeoutError:
        problem = f"No answer within {CLASSIFIER_SECONDS} s."
    except ReachError as error:
        problem = error.message
    logger.warning("The classifier of the bot %s gave no skills: %s", bot.name, problem)
    return []


def _skills_in(data: Any) -> list[str]:
    found = data.get("skills", data.get("skill")) if isinstance(data, dict) else data
    return shapes.convert([found.strip()] if found and isinstance(found, str) else found or [], _Skills)
