"""Tools that live on MCP servers."""

from gateway.mcp_upstream.calling import send
from gateway.mcp_upstream.importing import import_tools

__all__ = ["import_tools", "send"]
