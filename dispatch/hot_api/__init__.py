from dispatch import pulse
from dispatch.hot_api import agents, tasks

__all__ = ["agents", "pulse", "tasks"]
