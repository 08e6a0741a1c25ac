"""Two agents that follow rules where a real one would ask a model. Neither ever holds the helpdesk's token."""

import asyncio
from collections import defaultdict
from typing import Any

from reach_sdk import AsyncRunningTask, Call, Handler, RunningTask


async def triage(task: AsyncRunningTask) -> dict[str, Any]:
    """Find the open tickets of the last `days`, and have the owners of the high-priority ones told."""
    days = task.input.get("days", 7) if isinstance(task.input, dict) else 7
    # As a model might word it: the gateway repairs the synonym and the quoted number.
    found = await task.call("ticket.search", {"state": "unresolved", "days": str(days)})
    tickets = [ticket async for page in task.pages(found) for ticket in page["tickets"]]
    urgent = defaultdict(list)
    for ticket in tickets:
        if ticket["priority"] == "high":
            urgent[ticket["owner"]].append(ticket)
    high = sum(map(len, urgent.values()))
    await task.progress(f"Found {len(tickets)} open tickets, {high} of them high priority")

    async def tell(owner: str) -> dict[str, Any]:
        sent: dict[str, Any] = await task.run("notify", {"owner": owner, "tickets": urgent[owner]})
        await task.progress(f"Notified {owner}")
        return sent

    notified = await asyncio.gather(*map(tell, sorted(urgent)))
    return {"open": len(tickets), "high_priority": high, "notified": notified}


def notify(task: RunningTask) -> dict[str, Any]:
    """Send an owner one message, with the best runbook passage for each ticket."""
    owner, tickets = task.input["owner"], task.input["tickets"]
    lines = [f"{t['id']} {t['title']}{_advice(task.call('kb.search', {'query': t['title']}))}" for t in tickets]
    sent = task.call("message.send", {"to": owner, "text": "\n".join(["High-priority tickets:", *lines])})
    return {"owner": owner, "tickets": [ticket["id"] for ticket in tickets], "message": sent.data["id"]}


def _advice(search: Call) -> str:
    return "".join(f": {passage['text']} ({passage['source']})" for passage in search.data["passages"][:1])


HANDLERS: dict[str, Handler] = {"triage-agent": triage, "notify-agent": notify}
