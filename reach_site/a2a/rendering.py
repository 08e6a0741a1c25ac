"""Tasks and events in A2A's terms."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from dispatch.models import Event, Task
from reach_site.a2a import parts
from reach_site.a2a.parts import Json

STATES = {
    "pending": "TASK_STATE_SUBMITTED",
    "dispatched": "TASK_STATE_SUBMITTED",
    "running": "TASK_STATE_WORKING",
    "succeeded": "TASK_STATE_COMPLETED",
    "failed": "TASK_STATE_FAILED",
    "cancelled": "TASK_STATE_CANCELED",
}


def task(task: Task, history_length: int | None = None, artifacts: bool = True) -> Json:
    said = task.error["message"] if task.ended and task.error else task.progress if task.state == "running" else ""
    when = task.finished_at or task.started_at or task.created_at
    shown = {
        "id": task.id,
        "contextId": task.session_id,
        "status": _status(task, task.state, when, said or "", task.last_seq),
        "metadata": {"traceId": task.trace_id, **({"errorCode": task.error["code"]} if task.error else {})},
    }
    if artifacts:
        shown["artifacts"] = [] if task.result is None else [_result(task.result)]
    if history_length:
        shown["history"] = [_message(task, "ROLE_USER", parts.of_value(task.input), 0)]
    return shown


class Updates:
    """The stream that follows a snapshot of the task. Of what came before it, only the output is repeated."""

    def __init__(self, snapshot: Task) -> None:
        self._task = snapshot
        self._ids = {"taskId": snapshot.id, "contextId": snapshot.session_id}
        self._seen = snapshot.last_seq
        self._appending = False

    def of(self, event: Event) -> Iterator[Json]:
        kind, data = event.type.removeprefix("task."), event.data or {}
        if kind == "started":
            self._appending = False  # A new attempt's output replaces the last one's.
        if kind == "output":
            draft = {"artifactId": "output", "parts": parts.of_text(data["text"]), "metadata": {"draft": True}}
            yield {"artifactUpdate": {**self._ids, "artifact": draft, "append": self._appending}}
            self._appending = True
        elif event.seq <= self._seen:
            return
        elif kind in ("started", "progress"):
            yield self._status(event, "running", data.get("message", ""))
        elif kind == "succeeded":
            if (result := data["result"]) is not None:
                yield {"artifactUpdate": {**self._ids, "artifact": _result(result), "lastChunk": True}}
            yield self._status(event, kind, "")
        elif kind in ("requeued", "failed", "cancelled"):
            said = (data["error"] or {}).get("message", "")
            yield self._status(event, "pending" if kind == "requeued" else kind, said)

    def _status(self, event: Event, state: str, said: str) -> Json:
        return {"statusUpdate": {**self._ids, "status": _status(self._task, state, event.created_at, said, event.seq)}}


def _result(result: Any) -> Json:
    return {"artifactId": "result", "name": "result", "parts": parts.of_value(result)}


def _status(task: Task, state: str, when: datetime, said: str, seq: int) -> Json:
    message = {"message": _message(task, "ROLE_AGENT", parts.of_text(said), seq)} if said else {}
    return {"state": STATES[state], "timestamp": when, **message}


def _message(task: Task, role: str, content: list[parts.Part], seq: int) -> Json:
    ids = {"messageId": f"{task.id}-{seq}", "taskId": task.id, "contextId": task.session_id}
    return {**ids, "role": role, "parts": content}
