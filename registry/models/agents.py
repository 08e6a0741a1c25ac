import base64
import fnmatch
import hmac
import importlib.util
import re
from functools import cached_property

from django.core.exceptions import ValidationError
from django.core.validators import MinValueValidator
from django.db import models

from reach_core import crypto, signing
from reach_core.fields import JSONText, SecretField
from reach_core.shapes import Label
from registry.models.base import Shareable, validate_http_url


class Agent(Shareable):
    """A program that does tasks. Any number of its instances may run."""

    class Transport(models.TextChoices):
        PULL = "pull", "Pull: it claims its tasks"
        HTTP = "http", "HTTP: tasks are posted to its address"
        A2A = "a2a", "A2A: it speaks the Agent2Agent protocol"

    class State(models.TextChoices):
        ACTIVE = "active"
        DRAINING = "draining"
        DISABLED = "disabled"

    class ToolListing(models.TextChoices):
        ALL = "all", "Every allowed tool"
        SEARCH = "search", "Only search and call"

    description = models.TextField(blank=True)
    skills = JSONText(
        default=list,
        blank=True,
        shape=list[Label],
        help_text="A task goes to an agent with all of its skills.",
    )
    tools = JSONText(
        default=list,
        blank=True,
        shape=list[Label],
        help_text="The tools it may call, by name or by a pattern such as order.*. Empty means none.",
    )
    tool_listing = models.CharField(
        max_length=10,
        choices=ToolListing,
        default=ToolListing.ALL,
        help_text="What MCP lists. With a large catalogue, search keeps the schemas out of the model's context.",
    )
    max_concurrency = models.PositiveIntegerField(
        default=5, validators=[MinValueValidator(1)], help_text="Tasks that one instance may hold at once."
    )
    priority = models.IntegerField(default=0, help_text="Among agents with a free slot, the highest goes first.")
    state = models.CharField(
        max_length=10,
        choices=State,
        default=State.ACTIVE,
        help_text="A draining agent finishes its tasks and gets no more. A disabled one is refused.",
    )
    transport = models.CharField(max_length=10, choices=Transport, default=Transport.PULL)
    address = models.CharField(
        max_length=2000,
        blank=True,
        validators=[validate_http_url],
        help_text="For the HTTP and A2A transports.",
    )
    secret = SecretField(
        blank=True, help_text="HTTP: the whsec_ secret that signs each task. A2A: the bearer token to send."
    )

    def clean(self) -> None:
        if self.transport == self.Transport.PULL:
            if self.address:
                raise ValidationError({"address": "An agent with an address needs the transport `http` or `a2a`."})
        elif not self.address:
            raise ValidationError({"address": f"The transport `{self.transport}` needs an address."})
        if self.transport == self.Transport.A2A and importlib.util.find_spec("a2a") is None:
            raise ValidationError({"transport": "The transport `a2a` needs the server installed with its `a2a` extra."})
        if self.transport == self.Transport.HTTP and self.secret:
            try:
                signing.validate_secret(self.secret.reveal())
            except ValidationError as error:
                raise ValidationError({"secret": error.messages}) from None

    def signing_secret(self) -> str:
        """What signs the tasks posted to it. An agent that was given no secret still gets signed tasks."""
        derived = hmac.digest(crypto.keys_for("agent-signing")[0], f"{self.tenant_id}/{self.name}".encode(), "sha256")
        return self.secret.reveal() or f"whsec_{base64.b64encode(derived).decode()}"

    @cached_property
    def _allowed(self) -> re.Pattern[str]:
        return re.compile("|".join(map(fnmatch.translate, self.tools)) or "(?!)")

    def slots_of(self, reported: int | None) -> int:
        """How many tasks an instance may hold, given the slots that it reports."""
        return min(self.max_concurrency, reported or self.max_concurrency)

    def may_call(self, tool_name: str) -> bool:
        return self._allowed.match(tool_name) is not None
