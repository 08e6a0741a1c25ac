"""Importing this registers every admin class with the console's site."""

from reach_site.console.admin import agents, audit_log, credentials, keys, routes, tenants, users

__all__ = ["agents", "audit_log", "credentials", "keys", "routes", "tenants", "users"]
