"""Async API routes that are served ahead of Django's middleware, for requests that are hot or that wait."""

from reach_core.hot.messages import EventStream, Request, Response, ServerEvent
from reach_core.hot.table import hot

__all__ = ["EventStream", "Request", "Response", "ServerEvent", "hot"]
