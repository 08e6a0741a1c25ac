"""Importing this registers every admin class with the console's site."""

from reach_site.console.admin import (
    agents,
    audit_log,
    calls,
    credentials,
    deliveries,
    keys,
    mcp_servers,
    members,
    routes,
    tasks,
    tenants,
    tools,
    users,
)

__all__ = [
    "agents",
    "audit_log",
    "calls",
    "credentials",
    "deliveries",
    "keys",
    "mcp_servers",
    "members",
    "routes",
    "tasks",
    "tenants",
    "tools",
    "users",
]
