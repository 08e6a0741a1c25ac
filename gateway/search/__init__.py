"""Find a caller's tools by what they do, in English or Chinese."""

import asyncio

from gateway.catalogue import catalogue
from registry.models import Agent, Tool

MAX_QUERY_CHARS = 2000


async def find(tenant_id: int, agent: Agent | None, query: str, limit: int) -> list[Tool]:
    """Best first. A query that is a tool's name puts that tool first."""
    # numpy is slow to import, and most processes never search.
    from gateway.search import finders

    tools = await catalogue(tenant_id, agent)
    finder = finders.ready(tools) or await asyncio.get_running_loop().run_in_executor(
        finders.BUILDER, finders.of, tools
    )
    return finder.find(query[:MAX_QUERY_CHARS], limit)
