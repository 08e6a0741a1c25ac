"""JSON-RPC messages, and the checks that tell the two generations of MCP apart.

The `mcp` package has these checks too, but importing it adds most of a second to every start.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from gateway.mcp_protocol import (
    CAPABILITIES_KEY,
    HANDSHAKES,
    HEADER_MISMATCH,
    STATELESS,
    UNSUPPORTED_VERSION,
    VERSION_KEY,
    decode_header,
)
from reach_core.hot import Request
from reach_core.jsonrpc import INVALID_PARAMS, INVALID_REQUEST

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
    stateless = VERSION_KEY in meta or (version != "" and version not in HANDSHAKES)
    if method == "initialize" and VERSION_KEY not in meta and version != STATELESS:
        stateless = False
    message = Message(method, params, meta, stateless)
    if stateless:
        _check_stateless(message, version, request)
    return message


def _check_stateless(message: Message, version: str, request: Request) -> None:
    if missing := [key for key in (VERSION_KEY, CAPABILITIES_KEY) if key not in message.meta]:
        if version not in ("", STATELESS) and VERSION_KEY in missing:
            raise _unsupported(version)
        raise RpcError(INVALID_PARAMS, f"`params._meta` lacks {' and '.join(missing)}.")
    if request.repeats_a_header():
        counts = Counter(name for name, _ in request.scope["headers"])
        if any(counts[name] > 1 for name in _ROUTING_HEADERS):
            raise RpcError(HEADER_MISMATCH, "An MCP header was sent twice.")
    if version != message.meta[VERSION_KEY]:
        raise RpcError(HEADER_MISMATCH, "The MCP-Protocol-Version header does not match the body.")
    if request.header(b"mcp-method") != message.method:
        raise RpcError(HEADER_MISMATCH, "The Mcp-Method header does not match the body.")
    name = message.params.get("name") if message.method == "tools/call" else None
    if name is not None and decode_header(request.header(b"mcp-name")) != name:
        raise RpcError(HEADER_MISMATCH, "The Mcp-Name header does not match the body.")
    if version != STATELESS:
        raise _unsupported(version)


def _unsupported(version: str) -> RpcError:
    data = {"supported": [STATELESS], "requested": version}
    return RpcError(UNSUPPORTED_VERSION, "This protocol version is not supported.", data=data)
