"""Tasks and agents."""

from reach_site.settings.environment import env

REACH_HEARTBEAT_TIMEOUT_S = env.float("REACH_HEARTBEAT_TIMEOUT_S", 30)
REACH_MAX_PENDING_TASKS = env.int("REACH_MAX_PENDING_TASKS", 50_000)
