"""What is known of a task at an A2A agent, and what of it is worth reporting. It works on the protocol's JSON."""

import itertools

from dispatch.reporting import Complete, Fail, Output, Progress, Report
from reach_site.a2a import parts
from reach_site.a2a.parts import Json

WAITING = {"TASK_STATE_INPUT_REQUIRED": "input_required", "TASK_STATE_AUTH_REQUIRED": "auth_required"}
_FAILURES = {
    "TASK_STATE_FAILED": "agent_error",
    "TASK_STATE_REJECTED": "agent_rejected",
    "TASK_STATE_CANCELED": "agent_cancelled",
    **WAITING,
}


class RemoteTask:
    def __init__(self) -> None:
        self.id = ""
        self.state = ""
        self._artifacts: dict[str, list[parts.Part]] = {}
        self._said: list[parts.Part] = []

    @property
    def ended(self) -> bool:
        return self.state == "TASK_STATE_COMPLETED" or self.state in _FAILURES

    def take(self, event: Json) -> list[Report]:
        match event:
            case {"message": message}:
                return self._take_status({"state": "TASK_STATE_COMPLETED", "message": message})
            case {"task": task}:
                self.id = task.get("id", "")
                self._artifacts = {}
                for artifact in task.get("artifacts", []):
                    self._keep(artifact, append=False)
                return self._take_status(task.get("status", {}))
            case {"statusUpdate": update}:
                self.id = self.id or update.get("taskId", "")
                return self._take_status(update.get("status", {}))
            case {"artifactUpdate": {"artifact": artifact} as update}:
                self._keep(artifact, append=update.get("append", False))
                whole = update.get("lastChunk") and not update.get("append")
                text = _text(artifact.get("parts", []))
                return [Output(text=text)] if text and not whole else []
        return []

    def _keep(self, artifact: Json, *, append: bool) -> None:
        if not artifact.get("metadata", {}).get("draft"):  # Another Agent-Reach marks an agent's output so.
            if not append:
                self._artifacts[artifact.get("artifactId", "")] = []
            self._artifacts.setdefault(artifact.get("artifactId", ""), []).extend(artifact.get("parts", []))

    def _take_status(self, status: Json) -> list[Report]:
        self.state = status.get("state", "")
        before, self._said = self._said, status.get("message", {}).get("parts", [])
        if self.state == "TASK_STATE_COMPLETED":
            content = [part for artifact in self._artifacts.values() for part in _joined(artifact)]
            return [Complete(result=parts.to_value(content or _joined(self._said)))]
        text = _text(self._said)
        if self.state in _FAILURES:
            message = text or f"The agent left the task in the state {self.state}."
            return [Fail(error={"code": _FAILURES[self.state], "message": message})]
        return [Progress(message=text)] if text and self._said != before else []


def _text(content: list[parts.Part]) -> str:
    return "".join(part.get("text", "") for part in content)


def _joined(content: list[parts.Part]) -> list[parts.Part]:
    """Text that was streamed in pieces, as one part."""
    joined: list[parts.Part] = []
    for is_text, run in itertools.groupby(content, lambda part: "text" in part):
        pieces = list(run)
        joined += [{**pieces[0], "text": _text(pieces)}] if is_text else pieces
    return joined
