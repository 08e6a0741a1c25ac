"""Identifiers of tasks, calls and deliveries."""

from datetime import datetime
from uuid import UUID

from uuid_utils.compat import uuid7


def new_id() -> UUID:
    """Ordered by time, and strictly so within a process, so the primary key also sorts and pages."""
    return uuid7()


def first_id_at(moment: datetime) -> UUID:
    """Filter by `pk__gte` this to get what was made since the moment, through the primary key's index."""
    return UUID(int=int(moment.timestamp() * 1000) << 80)
