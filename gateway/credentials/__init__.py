"""Adds a tenant's credential to a request, and keeps its secrets out of what comes back."""

from gateway.credentials.auth import Auth
from gateway.credentials.errors import CredentialError
from gateway.credentials.resolving import resolve

__all__ = ["Auth", "CredentialError", "resolve"]
