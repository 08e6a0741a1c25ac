from dispatch.models.tasks import Event, Task

__all__ = ["Event", "Task"]
