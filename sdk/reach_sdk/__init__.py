"""The Python client and agent runner for Agent-Reach."""
