"""Runs the demo's one task and tells it in the terminal."""

import json
import os
import shlex
import sys
from collections import defaultdict

from reach_sdk import AsyncClient, Call, Event, Task
from reach_site.demo.receiver import Receiver
from reach_site.demo.sample import TICKETS

REQUEST = "Find this week's open tickets and notify the owners of the high-priority ones."
_SUBMISSION = {"skills": ["triage"], "input": {"days": 7}}
_BOLD, _DIM, _GREEN, _YELLOW, _CYAN = 1, 2, 32, 33, 36


async def tell(client: AsyncClient, receiver: Receiver, url: str, key: str) -> None:
    [task] = await client.submit_batch([_SUBMISSION])
    events = [event async for event in client.events(task)]
    task = await client.wait(task)
    delivered = await receiver.hears_of(task.id, 20)
    calls = [call async for call in client.calls(trace_id=task.trace_id)]

    # Told at the end, in one piece, because the server logs each task to the same terminal.
    _heading("Task")
    print(f"  {_styled(REQUEST, _CYAN)}\n")
    for event in events:
        _show_event(task, event)
    if delivered:
        _step("", "Webhook received, and its signature verified")
    else:
        print(_styled("  The webhook has not arrived yet. The board shows its delivery.", _YELLOW))
    _show_result(task)
    _show_tokens(calls)
    _show_next_steps(url, key)


def introduce() -> None:
    _heading("Demo")
    print(f"  Setting up a sample helpdesk with {TICKETS} tickets, three tools and two agents...")


def _show_event(task: Task, event: Event) -> None:
    assert event.created_at and task.created_at
    details = event.data or {}
    text = {
        "task.created": "Accepted and stored",
        "task.dispatched": f"Routed to {details.get('agent')}",
        "task.progress": details.get("message"),
        "task.succeeded": "Succeeded",
    }.get(event.type)
    if text:
        _step(f"{(event.created_at - task.created_at).total_seconds() * 1000:,.0f} ms", text)


def _show_result(task: Task) -> None:
    _heading("Result")
    for sent in task.result["notified"]:
        print(f"  {sent['owner']:<15}{_styled('was sent', _DIM)} {', '.join(sent['tickets'])}")


def _show_tokens(calls: list[Call]) -> None:
    _heading("Tokens")
    by_tool = defaultdict(list)
    for call in reversed(calls):
        by_tool[call.tool].append(call)
    print(_styled(f"  {'tool':<15}{'calls':>5}{'upstream sent':>15}{'agent read':>12}", _DIM))
    for tool, made in by_tool.items():
        before, after = _tokens(made)
        print(f"  {tool:<15}{len(made):>5}{before:>15,}{after:>12,}")
    before, after = _tokens(calls)
    print(_styled(f"  Trimming saved {before - after:,} tokens ({1 - after / before:.0%}).", _GREEN))


def _tokens(calls: list[Call]) -> tuple[int, int]:
    return sum(call.tokens_before for call in calls), sum(call.tokens for call in calls)


def _show_next_steps(url: str, key: str) -> None:
    _heading("Your turn")
    print(f"  Open the board at {_styled(f'{url}/board/', _CYAN)} and run the task again from another terminal:\n")
    words = ["curl", "-s", f"{url}/api/v1/tasks?wait=30", "-H", f"Authorization: Bearer {key}"]
    print(f"  {shlex.join([*words, '-d', json.dumps(_SUBMISSION)])}\n")
    print(_styled("The demo is finished. Its agents keep running until Ctrl-C.", _DIM), flush=True)


def _heading(text: str) -> None:
    print(f"\n{_styled(text, _BOLD)}")


def _step(when: str, text: str) -> None:
    print(f"  {_styled('✓', _GREEN)} {_styled(f'{when:>8}', _DIM)}  {text}")


def _styled(text: str, style: int) -> str:
    return f"\033[{style}m{text}\033[0m" if sys.stdout.isatty() and not os.environ.get("NO_COLOR") else text
