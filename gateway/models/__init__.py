from gateway.models.calls import Call
from gateway.models.counters import RefusedValue, Spend, ToolMinute

__all__ = ["Call", "RefusedValue", "Spend", "ToolMinute"]
