"""What the things that operators name have in common."""

from typing import Any
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError
from django.core.validators import MinValueValidator, RegexValidator
from django.db import models
from django.utils import timezone
from yarl import URL

validate_name = RegexValidator(
    r"^\w[\w.\-]*\Z", "Use letters, digits, `.`, `_` and `-`, and start with a letter or digit."
)


def validate_http_url(url: str) -> None:
    """Unlike Django's validator, this accepts one-word hosts such as a container's name."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not url.isprintable():
        raise ValidationError("Enter a full URL that starts with http:// or https://.")
    if parts.username is not None:
        raise ValidationError("Keep the user name and password out of the URL: store them as a credential.")
    try:
        (URL(url).raw_host or "").encode("idna")  # As the HTTP client and then the resolver will.
    except ValueError:
        raise ValidationError("The host name is not valid.") from None


def money_field(**options: Any) -> Any:
    return models.DecimalField(max_digits=15, decimal_places=6, validators=[MinValueValidator(0)], **options)


class Named(models.Model):
    name = models.CharField(max_length=200, validators=[validate_name])
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.name


class Shareable(Named):
    """Belongs to one tenant or, without one, is shared by all. A tenant's own hides a shared namesake."""

    tenant = models.ForeignKey(
        "registry.Tenant",
        null=True,
        blank=True,
        on_delete=models.CASCADE,
        help_text="Leave empty to share it with every tenant.",
    )

    class Meta:
        abstract = True
        ordering = ["name", "pk"]
        constraints = [
            models.UniqueConstraint(fields=["name", "tenant"], name="%(class)s_name_per_tenant"),
            # NULLs never collide, so shared names need a constraint of their own.
            models.UniqueConstraint(
                fields=["name"],
                condition=models.Q(tenant=None),
                name="%(class)s_shared_name",
                violation_error_message="A shared one with this name already exists.",
            ),
        ]
