"""Tenants, keys, agents, tools and credentials, and who may use what."""
