"""The gateway's async routes. Importing a module declares its routes."""

from gateway.hot_api import calls, mcp, tools

__all__ = ["calls", "mcp", "tools"]
