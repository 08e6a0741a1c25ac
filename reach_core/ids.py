"""Identifiers of tasks, calls and deliveries."""

from uuid import UUID

from uuid_utils.compat import uuid7


def new_id() -> UUID:
    """Ordered by time, and strictly so within a process, so the primary key also sorts and pages."""
    return uuid7()
