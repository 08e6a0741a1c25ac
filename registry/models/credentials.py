from django.db import models

from reach_core.fields import SecretField
from registry.models.base import Shareable


class Credential(Shareable):
    """What the gateway adds to a tenant's calls, so that no agent holds it."""

    class Type(models.TextChoices):
        BEARER = "bearer", "Bearer token"

    type = models.CharField(max_length=30, choices=Type, default=Type.BEARER)
    secret = SecretField(blank=True)
