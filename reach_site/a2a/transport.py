"""`transport: a2a`. The SDK is an optional extra and slow to import, so it is loaded when an agent needs it."""

import asyncio
import logging
from importlib import import_module
from typing import cast

from dispatch.claiming import Assignment
from dispatch.transports import Reporter, Transport
from reach_core.outbound import OutboundError
from registry.models import Agent

logger = logging.getLogger(__name__)


async def probe(agent: Agent) -> bool:
    return await (await _relay(agent)).probe(agent)


async def run(agent: Agent, assignment: Assignment, report: Reporter) -> None:
    await (await _relay(agent)).run(agent, assignment, report)


async def _relay(agent: Agent) -> Transport:
    try:
        return cast(Transport, await asyncio.to_thread(import_module, "reach_site.a2a.relay"))
    except ImportError as error:
        message = (
            f"The agent `{agent}` has the transport `a2a`, which needs the server's `a2a` extra ({error}). "
            "In the project's folder, run: pip install '.[a2a]'"
        )
        logger.error(message)
        raise OutboundError(message, sent=False) from None
