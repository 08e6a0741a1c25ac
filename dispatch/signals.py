"""What dispatch announces to the apps above it."""

from collections.abc import Callable
from typing import Any

from django.dispatch import Signal

from registry.models import Tenant

# Sent inside the transaction that records them, with `events`: a list of Event, each with its `task` set.
events_recorded = Signal()

# Sent while tasks that may have run before are handed to an agent, with `handovers`: a list of (Task, dict). The
# dict is what the agent will receive, and receivers add to it.
handing_over = Signal()

# Each takes the tenant and the callback that a submission names. It returns what to store, or raises a ReachError.
callback_checks: list[Callable[[Tenant, Any], Any]] = []
