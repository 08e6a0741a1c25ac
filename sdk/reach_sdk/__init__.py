"""Submit tasks to Agent-Reach, and write the agents that do them."""

from reach_sdk.agent import Agent, Handler
from reach_sdk.client import AsyncClient, Client
from reach_sdk.errors import (
    APIError,
    BatchRefused,
    CallFailed,
    Fail,
    ReachError,
    Stopped,
    TaskFailed,
    Unreachable,
    WaitTimeout,
)
from reach_sdk.functions import Function, Functions
from reach_sdk.records import Call, Event, Task, Tool
from reach_sdk.running import AsyncRunningTask, RunningTask

__all__ = [
    "APIError",
    "Agent",
    "AsyncClient",
    "AsyncRunningTask",
    "BatchRefused",
    "Call",
    "CallFailed",
    "Client",
    "Event",
    "Fail",
    "Function",
    "Functions",
    "Handler",
    "ReachError",
    "RunningTask",
    "Stopped",
    "Task",
    "TaskFailed",
    "Tool",
    "Unreachable",
    "WaitTimeout",
]
