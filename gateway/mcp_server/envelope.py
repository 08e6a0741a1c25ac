"""JSON-RPC messages, and the checks that tell the two generations of MCP apart.

The `mcp` package has these checks too, but importing it adds most of a second to every start.
"""

import base64
from collections import Counter
from dataclasses import dataclass
from typing import Any

from reach_core.hot import Request

STATELESS = "2026-07-28"
HANDSHAKES = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")

PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS = -32700, -32600, -32601, -32602
HEADER_MISMATCH, UNSUPPORTED_VERSION = -32020, -32022

_VERSION = "io.modelcontextprotocol/protocolVersion"
_CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
_ROUTING_HEADERS = (b"mcp-protocol-version", b"mcp-method", b"mcp-name")


class RpcError(Exception):
    def __init__(self, code: int, message: str, *, status: int = 400, data: Any = None) -> None:
        super().__init__(message)
        self.status = status
        self.error = {"code": code, "message": message} | ({} if data is None else {"data": data})


@dataclass(slots=True)
class Message:
    method: str
    params: dict[str, Any]
    meta: dict[str, Any]
    stateless: bool


def id_of(raw: Any) -> str | int | None:
    found = raw.get("id") if isinstance(raw, dict) else None
    return found if type(found) in (str, int) else None


def read(raw: Any, request: Request) -> Message | None:
    """None for a notification or a response, which need no answer."""
    if not isinstance(raw, dict) or raw.get("jsonrpc") != "2.0":
        raise RpcError(INVALID_REQUEST, "This is not a JSON-RPC 2.0 message.")
    method, params = raw.get("method"), raw.get("params") or {}
    if "method" not in raw and ("result" in raw or "error" in raw):
        return None
    if not isinstance(method, str) or not isinstance(params, dict):
        raise RpcError(INVALID_REQUEST, "`method` must be a string, and `params` an object.")
    if "id" not in raw:
        return None
    if id_of(raw) is None:
        raise RpcError(INVALID_REQUEST, "`id` must be a string or an integer.")
    meta = params["_meta"] if isinstance(params.get("_meta"), dict) else {}
    version = request.header(b"mcp-protocol-version")
    stateless = _VERSION in meta or (version != "" and version not in HANDSHAKES)
    if method == "initialize" and _VERSION not in meta and version != STATELESS:
        stateless = False
    message = Message(method, params, meta, stateless)
    if stateless:
        _check_stateless(message, version, request)
    return message


def _check_stateless(message: Message, version: str, request: Request) -> None:
    if missing := [key for key in (_VERSION, _CAPABILITIES) if key not in message.meta]:
        if version not in ("", STATELESS) and _VERSION in missing:
            raise _unsupported(version)
        raise RpcError(INVALID_PARAMS, f"`params._meta` lacks {' and '.join(missing)}.")
    if request.repeats_a_header():
        counts = Counter(name for name, _ in request.scope["headers"])
        if any(counts[name] > 1 for name in _ROUTING_HEADERS):
            raise RpcError(HEADER_MISMATCH, "An MCP header was sent twice.")
    if version != message.meta[_VERSION]:
        raise RpcError(HEADER_MISMATCH, "The MCP-Protocol-Version header does not match the body.")
    if request.header(b"mcp-method") != message.method:
        raise RpcError(HEADER_MISMATCH, "The Mcp-Method header does not match the body.")
    name = message.params.get("name") if message.method == "tools/call" else None
    if name is not None and _decoded(request.header(b"mcp-name")) != name:
        raise RpcError(HEADER_MISMATCH, "The Mcp-Name header does not match the body.")
    if version != STATELESS:
        raise _unsupported(version)


def _unsupported(version: str) -> RpcError:
    data = {"supported": [STATELESS], "requested": version}
    return RpcError(UNSUPPORTED_VERSION, "This protocol version is not supported.", data=data)


def _decoded(value: str) -> str | None:
    if not (value.startswith("=?base64?") and value.endswith("?=")):
        return value
    try:
        return base64.b64decode(value[9:-2], validate=True).decode()
    except ValueError:
        return None
