"""A call as an MCP result. The reply is sent once, as text: a trimmed reply would break an output schema."""

from typing import Any

from gateway import replies
from gateway.mcp_server.names import MORE
from gateway.outcomes import CallReply, Status
from reach_core import jsonio

_WAITING = {Status.PENDING: "is still running", Status.AWAITING_APPROVAL: "awaits a person's approval"}


def text(value: Any) -> dict[str, Any]:
    return {"type": "text", "text": jsonio.as_text(value)}


def failure(message: str) -> dict[str, Any]:
    return {"content": [text(message)], "isError": True}


def of_call(reply: CallReply) -> dict[str, Any]:
    notes: dict[str, Any] = {}
    if reply.error:
        content = [text(f"{reply.status}: {reply.error.message}")]
        if isinstance(reply.error.details, dict):
            notes = {key: value for key, value in reply.error.details.items() if key != "status" and value}
            if "body" in notes and jsonio.dumps(notes["body"]).decode() in reply.error.message:
                del notes["body"]
    elif reply.status == Status.OK:
        content = _blocks(reply.data)
    else:
        how = f'Do not call it again. Get its result from {MORE} with call_id "{reply.id}".'
        content = [text(f"The call {_WAITING[Status(reply.status)]}. {how}")]
    if reply.repairs:
        notes["repairs"] = reply.repairs
    if reply.warnings:
        notes["warnings"] = reply.warnings
    if reply.replayed:
        notes["replayed"] = "This is the recorded result of the same call made earlier. Nothing was sent."
    if reply.trimmed:
        notes["trimmed"] = {**reply.trimmed, "more": f'Call {MORE} with call_id "{reply.id}".'}
    if notes:
        content.append(text(notes))
    meta = {"agent-reach/call": {"id": reply.id, "status": reply.status, "tokens": reply.tokens}}
    return {"content": content, "isError": reply.error is not None, "_meta": meta}


def _blocks(data: Any) -> list[dict[str, Any]]:
    rest, media = replies.split_images(data)
    if not media:
        return [text(data)]
    blocks = [{"type": each["type"], "mimeType": each["mime_type"], "data": each["base64"]} for each in media]
    return blocks if rest is None else [text(rest), *blocks]
