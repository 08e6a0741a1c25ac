"""Tool calls."""

from reach_site.settings.environment import env

REACH_APPROVAL_EXPIRY_S = env.float("REACH_APPROVAL_EXPIRY_S", 24 * 3600)
REACH_MCP_ORIGINS = env.list("REACH_MCP_ORIGINS", default=[])
