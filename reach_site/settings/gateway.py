"""Tool calls, MCP servers and the replies kept for paging."""

from reach_site.settings.environment import env

REACH_APPROVAL_EXPIRY_S = env.float("REACH_APPROVAL_EXPIRY_S", 24 * 3600)
REACH_MCP_ORIGINS = env.list("REACH_MCP_ORIGINS", default=[])
REACH_MCP_CHECK_S = env.float("REACH_MCP_CHECK_S", 60)
REACH_REPLY_STORE_BYTES = env.int("REACH_REPLY_STORE_BYTES", 100_000_000)
