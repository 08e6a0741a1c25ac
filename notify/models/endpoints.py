import fnmatch
import hashlib
from collections.abc import Callable
from functools import cached_property
from typing import Any

from django.core.exceptions import ValidationError
from django.core.validators import RegexValidator
from django.db import models
from django.utils import timezone

from notify import adapters, event_types
from notify.adapters.base import HIDDEN, EndpointAdapter, validate_address
from notify.chat.wording import LANGUAGES
from reach_core import shapes, signing
from reach_core.fields import JSONText, SecretField
from registry.models.base import Shareable

MAX_PER_TENANT = 100


class Signer(models.Model):
    """Signs with its secret, and for a while after a rotation with the one before too."""

    secret = SecretField(blank=True)
    previous_secret = SecretField(blank=True, editable=False)
    previous_secret_expires_at = models.DateTimeField(null=True, editable=False)

    class Meta:
        abstract = True

    def signing_secrets(self) -> list[str]:
        overlaps = self.previous_secret_expires_at is not None and self.previous_secret_expires_at > timezone.now()
        return [self.secret.reveal(), *([self.previous_secret.reveal()] if overlaps else [])]


class CallbackSecret(Signer):
    """Signs what is sent to the callbacks that a tenant's tasks name."""

    tenant = models.OneToOneField("registry.Tenant", on_delete=models.CASCADE, primary_key=True)

    def __str__(self) -> str:
        return f"Callback secret of {self.tenant}"

    @classmethod
    def of(cls, tenant_id: int) -> "CallbackSecret":
        return cls.objects.get_or_create(tenant_id=tenant_id, defaults={"secret": signing.new_secret()})[0]


class Endpoint(Shareable, Signer):
    """A place that results or alerts are sent to."""

    tenant = models.ForeignKey(
        "registry.Tenant",
        null=True,
        blank=True,
        on_delete=models.CASCADE,
        help_text="Leave empty for an operator's endpoint, which gets the alerts of the whole system.",
    )
    type = models.CharField(max_length=30, choices=adapters.endpoint_types, default="webhook")
    url = models.CharField(
        "URL", max_length=2000, help_text=f"A part that may be secret is stored encrypted, and shown as {HIDDEN}."
    )
    hidden_url = SecretField(blank=True, editable=False)
    place = models.CharField(
        max_length=32,
        blank=True,
        editable=False,
        help_text="A digest of the URL. Endpoints in one place share its rate limit.",
    )
    secret = SecretField(
        blank=True,
        help_text="Webhook and Redis Stream: the whsec_ signing secret, generated if left empty. "
        "Feishu and DingTalk: the robot's signing secret, if it has one.",
    )
    stream = models.CharField(
        max_length=200,
        default="agent-reach",
        validators=[
            RegexValidator(r"^(?!reach:|rq:|asgi)[!-~]+\Z", "Use ASCII with no spaces, and no reserved prefix.")
        ],
        help_text="Redis Stream only: the stream's key.",
    )
    language = models.CharField(max_length=2, choices=LANGUAGES, default="en", help_text="Chat only: of the labels.")
    events = JSONText(
        default=list,
        blank=True,
        shape=list[shapes.Label],
        help_text="Event types, or patterns such as task.*. Empty means final results or, with no tenant, alerts.",
    )
    sub_tasks = models.BooleanField(default=False, help_text="Send the events of sub-tasks too.")
    enabled = models.BooleanField(default=True, help_text="While it is off, its deliveries are kept for replay.")
    disabled_reason = models.TextField(blank=True, editable=False)
    failing_since = models.DateTimeField(null=True, editable=False)
    last_error = models.TextField(blank=True, editable=False)

    class Meta(Shareable.Meta):
        pass

    def __str__(self) -> str:
        return self.name

    def save(self, *args: Any, **kwargs: Any) -> None:
        self._hide_url()
        if self.adapter.signs and not self.secret:
            self.secret = signing.new_secret()
        if self.enabled and self.disabled_reason:
            self.disabled_reason, self.failing_since = "", None
        super().save(*args, **kwargs)

    @property
    def adapter(self) -> EndpointAdapter:
        adapter = adapters.for_endpoint(self.type)
        assert adapter is not None
        return adapter

    @property
    def guarded(self) -> bool:
        return self.tenant_id is not None

    @property
    def full_url(self) -> str:
        return self.hidden_url.reveal() or self.url

    @cached_property
    def subscribed(self) -> frozenset[str]:
        if not self.events:
            return frozenset(
                event_types.RESULTS if self.tenant_id else (*event_types.ALERTS, event_types.NEEDS_RECONNECTING)
            )
        return frozenset(name for pattern in self.events for name in fnmatch.filter(event_types.SUBSCRIBABLE, pattern))

    def clean(self) -> None:
        checks: dict[str, Callable[[], None]] = {"events": self._check_events, "name": self._check_room}
        if adapters.for_endpoint(self.type):
            checks |= {"url": self._check_url, "secret": self._check_secret}
        errors = {}
        for field, check in checks.items():
            try:
                check()
            except ValidationError as error:
                errors[field] = error
        if errors:
            raise ValidationError(errors)
        if adapters.for_endpoint(self.type):
            self._hide_url()

    def _hide_url(self) -> None:
        if HIDDEN in self.url:
            return
        shown = self.adapter.shown(self.url)
        hidden = "" if shown == self.url else self.url
        if hidden != self.hidden_url.reveal():
            self.hidden_url = hidden
        self.place = hashlib.blake2b(self.url.encode(), digest_size=16).hexdigest()
        self.url = shown

    def _check_url(self) -> None:
        url = self.url = (self.url or "").strip()
        if not url:
            return
        if HIDDEN in url:
            if self.adapter.shown(self.hidden_url.reveal()) != url:
                raise ValidationError(f"{HIDDEN} stands for a hidden part. Give the whole URL.")
            url = self.hidden_url.reveal()
        self.adapter.validate_url(url)
        if self.guarded:
            validate_address(url)

    def _check_secret(self) -> None:
        if self.adapter.signs and self.secret:
            signing.validate_secret(self.secret.reveal())

    def _check_events(self) -> None:
        for pattern in self.events if isinstance(self.events, list) else ():
            if isinstance(pattern, str) and not fnmatch.filter(event_types.SUBSCRIBABLE, pattern[:200]):
                hint = shapes.did_you_mean(pattern, event_types.SUBSCRIBABLE)
                known = f" The types are {', '.join(event_types.SUBSCRIBABLE)}."
                raise ValidationError(f"No event type matches `{pattern[:200]}`.{hint or known}")

    def _check_room(self) -> None:
        if self._state.adding and Endpoint.objects.filter(tenant=self.tenant_id).count() >= MAX_PER_TENANT:
            raise ValidationError(f"A tenant can have at most {MAX_PER_TENANT} endpoints.")
