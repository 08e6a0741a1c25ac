"""What dispatch announces to the apps above it."""

from django.dispatch import Signal

# Sent inside the transaction that records them, with `events`: a list of Event, each with its `task` set.
events_recorded = Signal()

# Sent while tasks are handed to a second or later attempt, with `handovers`: a list of (Task, dict). The
# dict is what the agent will receive, and receivers add to it.
handing_over = Signal()
