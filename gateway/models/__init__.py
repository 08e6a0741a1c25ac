from gateway.models.calls import Call
from gateway.models.counters import RefusedValue, Spend, Tally, ToolMinute, ToolTotal
from gateway.models.mcp_servers import McpServer

__all__ = ["Call", "McpServer", "RefusedValue", "Spend", "Tally", "ToolMinute", "ToolTotal"]
