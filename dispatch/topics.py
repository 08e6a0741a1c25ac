"""The hints that dispatch sends."""

from uuid import UUID

ANY_TASK = "tasks"


def task(task_id: UUID) -> str:
    return f"task:{task_id}"


def work(agent_id: int, instance_name: str) -> str:
    """There is something for this instance's claims."""
    return f"work:{agent_id}:{instance_name}"


def stop(agent_id: int, instance_name: str) -> str:
    """There is something for this instance's heartbeats."""
    return f"stop:{agent_id}:{instance_name}"
