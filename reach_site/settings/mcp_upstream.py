"""Tools that live on MCP servers."""

from reach_site.settings.environment import env

REACH_MCP_CHECK_S = env.float("REACH_MCP_CHECK_S", 60)
