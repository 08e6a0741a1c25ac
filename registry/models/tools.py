from collections.abc import Callable, Collection
from typing import Annotated, Any, TypeVar

import msgspec
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models

from reach_core.fields import JSONText
from reach_core.shapes import Shape
from registry import tool_rules
from registry.models.base import Shareable, money_field, validate_http_url, validate_name

T = TypeVar("T")

Positive = Annotated[int, msgspec.Meta(ge=1)]


class TrimRules(Shape):
    keep: list[str] = []
    drop: list[str] = []
    max_items: Positive | None = None
    max_text_chars: Positive | None = None
    max_tokens: Annotated[int, msgspec.Meta(ge=50)] = 3000


class Tool(Shareable):
    """An operation of an outside system that agents call through the gateway."""

    class Kind(models.TextChoices):
        HTTP = "http", "HTTP"
        MCP = "mcp", "MCP"

    class Validation(models.TextChoices):
        REPAIR = "repair", "Repair what has one meaning"
        STRICT = "strict", "Strict"

    METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")

    description = models.TextField(blank=True, help_text="What a model reads to decide when to use the tool.")
    enabled = models.BooleanField(default=True)
    kind = models.CharField(max_length=10, choices=Kind, default=Kind.HTTP)
    endpoint = models.CharField(
        max_length=2000,
        validators=[validate_http_url, tool_rules.validate_endpoint],
        help_text="A {name} in the path takes that argument.",
    )
    method = models.CharField(max_length=10, choices=[(method, method) for method in METHODS], default="GET")
    upstream_name = models.CharField(max_length=200, blank=True, help_text="The tool's name on its MCP server.")
    headers = JSONText(
        default=dict,
        blank=True,
        shape=dict[str, str],
        validators=[tool_rules.validate_headers],
        help_text="Sent with every call. Not for secrets.",
    )
    layout = JSONText(
        default=dict,
        blank=True,
        shape=tool_rules.Layout,
        help_text='Where arguments go, if not in the query or a JSON body: {"arguments": {"page": {"in": "header"}}}.',
    )
    credential = models.CharField(
        max_length=200,
        blank=True,
        validators=[validate_name],
        help_text="A credential's name, looked up in the tenant for which the call is made.",
    )
    idempotent = models.BooleanField(
        null=True,
        blank=True,
        help_text="Whether a call is safe to repeat. Unset means yes for GET and HEAD only.",
    )
    requires_approval = models.BooleanField(default=False, help_text="A person approves each call first.")

    request_schema = JSONText(
        null=True,
        blank=True,
        validators=[tool_rules.validate_request_schema],
        help_text="JSON Schema. Without one, any object is accepted.",
    )
    response_schema = JSONText(
        null=True,
        blank=True,
        validators=[tool_rules.validate_schema],
        help_text="A reply that departs from it gets a warning.",
    )
    validation = models.CharField(max_length=10, choices=Validation, default=Validation.REPAIR)
    synonyms = JSONText(
        default=dict,
        blank=True,
        shape=dict[str, dict[str, list[str]]],
        help_text='Other words for enum values: {"state": {"open": ["unresolved"]}}.',
    )
    fixed = JSONText(
        default=dict,
        blank=True,
        shape=dict[str, Any],
        help_text='Arguments that the model neither sees nor overrides: constants, "{tenant}" or "{user_id}".',
    )
    trim = JSONText(
        default=dict,
        blank=True,
        shape=TrimRules,
        help_text="keep, drop, max_items, max_text_chars and max_tokens (3000).",
    )

    timeout_ms = models.PositiveIntegerField(
        "timeout (ms)",
        default=10_000,
        validators=[MinValueValidator(1), MaxValueValidator(600_000)],
        help_text="The total deadline of one try.",
    )
    max_reply_bytes = models.PositiveIntegerField(
        default=10_000_000,
        validators=[MinValueValidator(1), MaxValueValidator(100_000_000)],
        help_text="After decompression.",
    )
    max_concurrency = models.PositiveIntegerField(
        default=200, validators=[MinValueValidator(1)], help_text="Calls in flight at once, in each process."
    )
    calls_per_minute = models.PositiveIntegerField(
        null=True, blank=True, help_text="From all tenants together. Empty means no limit."
    )
    cost = money_field(default=0, blank=True, help_text="Charged to the tenant's quota for each call sent.")
    cache_seconds = models.PositiveIntegerField(
        default=0, help_text="How long a tenant's reply is reused. Idempotent tools only; 0 turns it off."
    )
    breaker_failures = models.PositiveIntegerField(
        default=5, validators=[MinValueValidator(1)], help_text="Failures in a row that open the breaker."
    )
    breaker_p99_ms = models.PositiveIntegerField(
        "breaker P99 (ms)",
        null=True,
        blank=True,
        help_text="The last minute's P99 that opens the breaker. Empty means 10 s, or the timeout if longer.",
    )

    # Of an imported tool: the name it was imported under, and a digest of each field as the source last gave it.
    import_prefix = models.CharField(max_length=200, blank=True, editable=False)
    imported = JSONText(default=dict, blank=True, editable=False)

    def save(self, *args: Any, **kwargs: Any) -> None:
        self.__dict__.pop("_derived", None)
        super().save(*args, **kwargs)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_derived"}

    def clean_fields(self, exclude: Collection[str] | None = None) -> None:
        """Check each field, then the rules between those that passed."""
        errors: dict[str, Any] = {}
        try:
            super().clean_fields(exclude)
        except ValidationError as error:
            errors = error.update_error_dict(errors)
        # A form leaves out the fields that it does not show or has already refused.
        doubtful = {*errors, *(exclude or ())}
        schema, fixed, layout = self.request_schema or {}, self.fixed or {}, self.layout or {}
        request = (self.endpoint, layout, schema, fixed)
        for names, problems in [
            (["endpoint", "fixed", "layout"], tool_rules.endpoint_problems(*request)),
            (["layout", "fixed", "endpoint"], tool_rules.layout_problems(*request)),
            (["synonyms"], tool_rules.synonym_problems(self.synonyms or {}, schema)),
            (["fixed"], tool_rules.fixed_problems(fixed, schema)),
        ]:
            if doubtful.isdisjoint([*names, "request_schema"]) and (found := list(problems)):
                errors[names[0]] = found
        if errors:
            raise ValidationError(errors)

    @property
    def is_idempotent(self) -> bool:
        if self.idempotent is not None:
            return self.idempotent
        return self.kind == self.Kind.HTTP and self.method in ("GET", "HEAD")


def per_tool(derive: Callable[[Tool], T]) -> Callable[[Tool], T]:
    """Work something out once for each Tool object. The cache replaces the object when its row changes."""

    def lookup(tool: Tool) -> T:
        try:
            return tool.__dict__["_derived"][derive]
        except KeyError:
            value = derive(tool)
            tool.__dict__.setdefault("_derived", {})[derive] = value
            return value

    return lookup


class ToolLimit(models.Model):
    """One tenant's share of one tool."""

    tenant = models.ForeignKey("registry.Tenant", on_delete=models.CASCADE, related_name="tool_limits")
    tool = models.ForeignKey(Tool, on_delete=models.CASCADE, related_name="limits")
    calls_per_minute = models.PositiveIntegerField(null=True, blank=True)
    cost_per_month = money_field(null=True, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tenant", "tool"], name="one_limit_per_tenant_and_tool")]

    def __str__(self) -> str:
        return f"{self.tenant} on {self.tool}"
