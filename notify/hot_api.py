"""Where chat platforms post, and where a tenant gets a token for a browser."""

from uuid import UUID

from dispatch import following
from dispatch.callers import TENANT, Caller
from notify import lookups
from notify.chat import intake
from notify.chat.platforms import Challenge
from notify.sockets import tokens
from reach_core import db
from reach_core.errors import NotFound, TooLarge
from reach_core.hot import Request, Response, hot
from registry import cache

_MAX_CHAT_BYTES = 1_000_000


@hot("POST", "/chat/{bot_id}", tokens=())
async def receive_chat(request: Request, bot_id: UUID) -> Response:
    """The platform's signature authenticates it."""
    if bot_id not in await lookups.bots():
        await db.run(cache.refresh)  # The challenge can come just after the bot was saved.
    if not (bot := (await lookups.bots()).get(bot_id)):
        raise NotFound("There is no such bot, or it is disabled.")
    if len(body := await request.read()) > _MAX_CHAT_BYTES:
        raise TooLarge(f"A chat event is over the limit of {_MAX_CHAT_BYTES:,} bytes.")
    received = intake.adapter_of(bot).receive(bot, request, body)
    if isinstance(received, Challenge):
        return Response(received)
    if received is not None:
        await intake.store((bot, received))
    return Response({})


@hot("POST", "/api/v1/socket-tokens", tokens=(TENANT,), replies={201: tokens.Issued}, tag="sockets")
async def create_socket_token(caller: Caller, body: tokens.TokenRequest) -> Response:
    """Get a short-lived token that lets a browser follow one end user's results, or one task, and nothing else."""
    if body.task_id:
        await following.task_of(caller.tenant.pk, body.task_id)
    return Response(tokens.issue(caller.tenant.pk, body), 201)
