"""Every error that a caller can see. Each has a stable code and an HTTP status."""

import math
from typing import Any

import msgspec
from django.db import InterfaceError, OperationalError
from redis import exceptions as redis_errors

# What the drivers raise when a store cannot be reached. Doors answer these with `StoreUnavailable`.
STORE_DOWN = (
    OperationalError,
    InterfaceError,
    redis_errors.ConnectionError,
    redis_errors.TimeoutError,
)


def retry_headers(seconds: float | None) -> dict[str, str]:
    return {} if seconds is None else {"Retry-After": str(max(1, math.ceil(seconds)))}


class ErrorBody(msgspec.Struct):
    code: str
    message: str
    details: Any = None


class ErrorReply(msgspec.Struct):
    error: ErrorBody


class ReachError(Exception):
    code = "internal_error"
    status = 500

    def __init__(
        self, message: str, *, code: str | None = None, details: Any = None, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.code = code or self.code
        self.details = details
        self.retry_after = retry_after

    @property
    def body(self) -> ErrorBody:
        return ErrorBody(self.code, self.message, self.details)

    @property
    def headers(self) -> dict[str, str]:
        return retry_headers(self.retry_after)


class InvalidRequest(ReachError):
    code = "invalid_request"
    status = 400


class Unauthenticated(ReachError):
    code = "unauthenticated"
    status = 401

    @property
    def headers(self) -> dict[str, str]:
        return {"WWW-Authenticate": "Bearer"}


class Forbidden(ReachError):
    code = "forbidden"
    status = 403


class NotFound(ReachError):
    code = "not_found"
    status = 404


class Conflict(ReachError):
    code = "conflict"
    status = 409


class TooLarge(ReachError):
    code = "too_large"
    status = 413


class Unprocessable(ReachError):
    code = "unprocessable"
    status = 422


class TooManyRequests(ReachError):
    code = "rate_limited"
    status = 429


class StoreUnavailable(ReachError):
    code = "store_unavailable"
    status = 503

    def __init__(self) -> None:
        super().__init__("The service cannot reach its database or Redis. Try again shortly.", retry_after=1)


def for_caller(error: Exception) -> ReachError:
    """What to show for an error that was caught as a ReachError or one of STORE_DOWN."""
    return error if isinstance(error, ReachError) else StoreUnavailable()
