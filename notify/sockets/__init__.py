"""WebSocket pushes: a task's events, and an end user's results."""
