"""The parts of MCP that the server at /mcp and the client of upstream servers both speak."""

import base64
import re

STATELESS = "2026-07-28"
HANDSHAKES = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
HEADER_MISMATCH, UNSUPPORTED_VERSION = -32020, -32022
IMPLEMENTATION = {"name": "agent-reach", "version": "1"}

# The keys of `_meta` that every stateless request has.
VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"

_PLAIN_HEADER = re.compile(r"(?!=\?base64\?)[!-~]([ -~]*[!-~])?")


def encode_header(text: str) -> str:
    if _PLAIN_HEADER.fullmatch(text):
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="


def decode_header(value: str) -> str | None:
    """None if it is malformed."""
    if not (value.startswith("=?base64?") and value.endswith("?=")):
        return value
    try:
        return base64.b64decode(value[9:-2], validate=True).decode()
    except ValueError:
        return None
