"""Checks the MCP servers behind enabled tools. What a server changes reaches no agent until it is accepted."""

import asyncio
from collections.abc import Collection
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.utils import timezone

from gateway import credentials, imports
from gateway.mcp_upstream import importing, listing
from gateway.models import McpServer
from reach_core import db, jsonio, runtime
from reach_core.errors import Conflict, InvalidRequest
from reach_core.jobs import job
from registry.models import Tool

_AT_ONCE = 20
State = McpServer.State


@job(every=10)
async def check_due() -> None:
    servers = await db.run(_claim_due)
    turns = asyncio.Semaphore(_AT_ONCE)

    async def in_turn(server: McpServer) -> None:
        async with turns:
            if not runtime.stopping.is_set():
                await check(server)

    for server in servers:
        runtime.spawn(in_turn(server))


def _claim_due() -> list[McpServer]:
    tools = Tool.objects.filter(kind=Tool.Kind.MCP, enabled=True).only("name", "tenant", "endpoint", "import_prefix")
    wanted = {server.key: server for server in map(_server_of, tools)}
    known = set(McpServer.objects.values_list("key", flat=True))
    if gone := known - wanted.keys():
        McpServer.objects.filter(key__in=gone).delete()
    McpServer.objects.bulk_create([wanted[key] for key in wanted.keys() - known], ignore_conflicts=True)
    now = timezone.now()
    due = McpServer.objects.filter(due_at__lte=now)
    next_time = now + timedelta(seconds=settings.REACH_MCP_CHECK_S)
    return [server for server in due.defer("offered") if due.filter(pk=server.pk).update(due_at=next_time)]


def _server_of(tool: Tool) -> McpServer:
    prefix = tool.import_prefix or tool.name.partition(".")[0]
    key = jsonio.digest([tool.tenant_id, prefix, tool.endpoint])
    return McpServer(key=key, tenant_id=tool.tenant_id, prefix=prefix, endpoint=tool.endpoint)


def tools_of(server: McpServer) -> list[Tool]:
    tools = Tool.objects.filter(kind=Tool.Kind.MCP, tenant=server.tenant_id, endpoint=server.endpoint)
    return [tool for tool in tools if _server_of(tool).key == server.key]


async def check(server: McpServer) -> None:
    tools = await db.run(tools_of, server)
    if not tools:
        return
    try:
        offered = await _list(tools[0])
    except listing.ListingDenied as error:
        await db.run(_record, server, State.UNCHECKED, error.message)
    except listing.ListingFailed as error:
        await db.run(_record, server, State.DOWN, error.message)
    else:
        server.offered = offered
        await db.run(_compare, server)


async def _list(tool: Tool) -> list[dict[str, Any]]:
    try:
        auth = await credentials.resolve(tool.tenant_id, tool.credential, seconds=listing.SECONDS)
        return await listing.list_tools(tool.endpoint, auth, tool.headers)
    except credentials.CredentialError as error:
        # No tenant's credential is borrowed. Even so, an answer shows that the server is up.
        await listing.list_tools(tool.endpoint, credentials.Auth(), tool.headers)
        raise listing.ListingDenied(error.message) from None


def _compare(server: McpServer) -> None:
    try:
        plan = pending(server)
        # A tool from a manifest has nothing to compare with yet, and takes this list as its starting point.
        unseen = [change for change in plan.changes if change.before and not change.before.imported]
        imports.apply(imports.Plan([change for change in unseen if change.verb == "unchanged"]))
    except (Conflict, InvalidRequest) as error:
        _record(server, State.UNCHECKED, error.message, offered=server.offered)
        return
    ours = {tool.upstream_name for tool in tools_of(server)}
    names = [change.tool.name for change in plan.changes if needs_review(change)]
    names += [skipped.key for skipped in plan.skipped if skipped.key in ours]
    problem = f"Changed at the server: {', '.join(names)[:1000]}." if names else ""
    _record(server, State.CHANGED if names else State.OK, problem, offered=server.offered)


def _record(server: McpServer, state: str, problem: str, **more: Any) -> None:
    McpServer.objects.filter(pk=server.pk).update(state=state, problem=problem, checked_at=timezone.now(), **more)


def pending(server: McpServer) -> imports.Plan:
    """How the server's last list differs from its tools, new tools included. Nothing is written."""
    tools = {tool.upstream_name or tool.name: tool for tool in tools_of(server)}
    if server.offered is None or not tools:
        return imports.Plan()
    first = next(iter(tools.values()))
    offers = [importing.offer(listed, server.endpoint, server.prefix, first.credential) for listed in server.offered]
    for offer in offers:
        known = tools.get(offer.key)
        offer.tool.headers = first.headers
        if known:
            offer.tool.name, offer.tool.method = known.name, known.method
    plan = imports.plan(
        server.prefix,
        server.tenant,
        offers,
        source=importing.SOURCE,
        fields=importing.DESCRIBED,
        options={server.endpoint: first.credential},
    )
    plan.changes = [change for change in plan.changes if change.tool.endpoint == server.endpoint]
    return plan


def needs_review(change: imports.ToolChange) -> bool:
    return change.verb in ("updated", "disabled") or bool(change.conflicts)


def fingerprint(server: McpServer) -> str:
    """Names the list that an operator is shown, for `accept`."""
    return jsonio.digest(server.offered)


def accept(server: McpServer, seen: str, keys: Collection[str] | None = None) -> imports.Plan:
    """Apply the changes with these keys or, with none, those to existing tools. The operator's edits stay."""
    server.refresh_from_db()
    if seen != fingerprint(server):
        raise Conflict("The server has changed again since you opened this page. Review the new differences.")
    changes = pending(server).changes
    plan = imports.Plan(
        [change for change in changes if (needs_review(change) if keys is None else change.key in keys)]
    )
    imports.apply(plan)
    if server.state in (State.OK, State.CHANGED):
        _compare(server)
    return plan
