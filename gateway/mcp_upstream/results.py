"""An MCP server's answer, as the HTTP reply that the rest of the pipeline understands."""

from typing import Any

from multidict import CIMultiDict

from gateway.mcp_upstream.wire import Answer
from reach_core import jsonio, outbound
from reach_core.jsonrpc import INTERNAL_ERROR, METHOD_NOT_FOUND

_JSON = CIMultiDict({"Content-Type": "application/json"})
_TEXT = CIMultiDict({"Content-Type": "text/plain; charset=utf-8"})
_STATUS_OF_ERROR = {METHOD_NOT_FOUND: 404, INTERNAL_ERROR: 500}


def as_reply(answer: Answer) -> outbound.Reply:
    result, status = answer.result, answer.reply.status
    if status >= 300:
        return answer.reply
    if answer.error:
        code = answer.error.get("code")
        status = _STATUS_OF_ERROR.get(code, 422) if isinstance(code, int) else 422
        return outbound.Reply(status, _JSON, jsonio.dumps(answer.error))
    if result is None:
        raise outbound.OutboundError("The reply is not an MCP result.", sent=True)
    if result.get("resultType", "complete") != "complete":
        return _text(422, "The tool asks for more input while it runs, which the gateway cannot give.")
    return _content(422 if result.get("isError") else 200, result)


def _content(status: int, result: dict[str, Any]) -> outbound.Reply:
    content = result.get("content")
    blocks = [_block(block) for block in content if isinstance(block, dict)] if isinstance(content, list) else []
    texts = [block["text"] for block in blocks if block["type"] == "text"]
    structured = result.get("structuredContent")
    # Servers wrap a plain string as {"result": ...}. An error's reason is in its text.
    if texts and (status != 200 or structured == {"result": texts[0]}):
        structured = None
    if len(texts) == len(blocks):
        if structured is not None:
            return _json(status, structured)
        documents = list(map(_is_document, texts))
        if not any(documents):
            return _text(status, "\n\n".join(texts))
        if all(documents):
            body = texts[0] if len(texts) == 1 else f"[{','.join(texts)}]"
            return outbound.Reply(status, _JSON, body.encode())
    # JSON is kept as JSON, where the tool's `keep` and `drop` reach it.
    blocks = [
        {"type": "json", "json": jsonio.loads(block["text"])}
        if block["type"] == "text" and _is_document(block["text"])
        else block
        for block in blocks
    ]
    if structured is not None and (own := {"type": "json", "json": structured}) not in blocks:
        blocks.append(own)
    return _json(status, blocks[0] if len(blocks) == 1 else {"content": blocks})


def _block(block: dict[str, Any]) -> dict[str, Any]:
    match block:
        case {"type": "text", "text": str(text)} | {"type": "resource", "resource": {"text": str(text)}}:
            return {"type": "text", "text": text}
        case {"type": "image" | "audio" as kind, "data": str(data)}:
            return {"type": kind, "mime_type": block.get("mimeType"), "base64": data}
        case {"type": "resource", "resource": {"blob": str(data)} as resource}:
            mime_type = str(resource.get("mimeType") or "application/octet-stream")
            return {
                "type": "image" if mime_type.startswith("image/") else "blob",
                "mime_type": mime_type,
                "base64": data,
            }
        case {"type": "resource_link"}:
            return block
    return {"type": "unknown", "block": block}


def _is_document(text: str) -> bool:
    try:
        return isinstance(jsonio.loads(text), dict | list)
    except ValueError:
        return False


def _json(status: int, value: Any) -> outbound.Reply:
    return outbound.Reply(status, _JSON, jsonio.dumps(value))


def _text(status: int, text: str) -> outbound.Reply:
    return outbound.Reply(status, _TEXT, text.encode(errors="replace"))
