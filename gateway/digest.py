"""What a task has called so far, in few tokens: the digest, and the writes handed to the next attempt."""

from collections import defaultdict
from typing import Any
from uuid import UUID

import msgspec
from django.dispatch import receiver

from dispatch import budgets
from dispatch.leases import Lease
from dispatch.models import Task
from dispatch.signals import handing_over
from gateway.models import Call
from reach_core import jsonio, tokens

_MAX_CALLS = 100
_MAX_ARGUMENT_CHARS = 200


class DigestedCall(msgspec.Struct):
    id: UUID
    tool: str
    arguments: Any
    status: str
    summary: str


class Digest(msgspec.Struct):
    calls: list[DigestedCall]
    calls_left_out: int
    tokens: int
    tokens_left: int


def of(task: Task, lease: Lease) -> Digest:
    """The latest calls, oldest first. The agent wins back the budget that their replies took."""
    made = Call.objects.filter(task=task, replay_of=None)
    latest = made.order_by("-pk").values_list("pk", "tool_name", "arguments", "status", "summary")[:_MAX_CALLS]
    calls = [DigestedCall(pk, tool, _brief(given), status, summary) for pk, tool, given, status, summary in latest]
    size = tokens.count(jsonio.dumps(calls))
    task = budgets.win_back(lease, size)
    return Digest(calls[::-1], max(0, made.count() - len(calls)), size, task.tokens_left)


def _brief(arguments: Any) -> Any:
    text = jsonio.dumps(arguments).decode()
    return arguments if len(text) <= _MAX_ARGUMENT_CHARS else f"{text[:_MAX_ARGUMENT_CHARS]}…"


@receiver(handing_over)
def _add_writes(handovers: list[tuple[Task, dict[str, Any]]], **unused: Any) -> None:
    journal = Call.objects.filter(journal_id__in=[task.journal_id for task, _ in handovers], journalled=True)
    writes = defaultdict(list)
    for call in journal.order_by("pk").defer("data"):
        writes[call.journal_id].append(DigestedCall(call.pk, call.tool_name, call.arguments, call.status, call.summary))
    for task, handover in handovers:
        handover["writes"] = msgspec.to_builtins(writes[task.journal_id])
