"""Tools that live on MCP servers."""

from gateway.mcp_upstream.calling import send

__all__ = ["send"]
