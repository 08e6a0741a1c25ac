from dispatch.models.instances import Instance, Pulse
from dispatch.models.queues import Lane, Rotation, Session
from dispatch.models.tasks import Attempt, Event, Task

__all__ = ["Attempt", "Event", "Instance", "Lane", "Pulse", "Rotation", "Session", "Task"]
