"""Ways of taking a task to an agent that does not claim its own."""

from collections.abc import Awaitable, Callable
from importlib import import_module
from typing import Protocol

from dispatch.claiming import Assignment
from dispatch.reporting import Report
from registry.models import Agent

Reporter = Callable[[list[Report]], Awaitable[None]]


class Transport(Protocol):
    """A module with these two functions."""

    async def probe(self, agent: Agent) -> bool:
        """Whether the agent could take a task now. An OutboundError means no."""

    async def run(self, agent: Agent, assignment: Assignment, report: Reporter) -> None:
        """Give the agent the task and pass on what it says.

        Returning with no `Complete` or `Fail` leaves the agent to report through its lease. An exception fails the
        attempt, but not if it is an OutboundError that was never `sent`. When the task is cancelled or taken away,
        so is this coroutine.
        """


_modules = {Agent.Transport.HTTP.value: "dispatch.transports.http"}


def register(name: str, module: str) -> None:
    """Call this from an app's `ready`. The module is imported when an agent first needs it."""
    _modules[name] = module


def find(name: str) -> Transport | None:
    return import_module(_modules[name]) if name in _modules else None
