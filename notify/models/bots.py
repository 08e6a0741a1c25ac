import uuid
from typing import Annotated

import msgspec
from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import models
from django.utils import timezone

from notify.chat.wording import LANGUAGES
from reach_core.fields import JSONText, SecretField
from reach_core.ids import new_id
from reach_core.shapes import Label, Shape
from registry.models.base import Named


class KeywordRule(Shape):
    keywords: Annotated[list[Annotated[str, msgspec.Meta(pattern=r"\S")]], msgspec.Meta(min_length=1)]
    skills: Annotated[list[Label], msgspec.Meta(min_length=1)]


class Bot(Named):
    """An app on a chat platform. A message to it becomes a task, and the result goes back to that chat."""

    class Type(models.TextChoices):
        SLACK = "slack"
        FEISHU = "feishu"
        LARK = "lark"
        DINGTALK = "dingtalk", "DingTalk"

    _FEISHU_NEEDS = ("secret", "token", "app_id", "app_secret")
    _NEEDS = {"slack": ("secret", "token"), "feishu": _FEISHU_NEEDS, "lark": _FEISHU_NEEDS, "dingtalk": ("app_secret",)}

    tenant = models.ForeignKey("registry.Tenant", on_delete=models.CASCADE)
    type = models.CharField(max_length=20, choices=Type)
    public_id = models.UUIDField(default=uuid.uuid4, unique=True, editable=False)
    secret = SecretField(blank=True, help_text="Slack: the signing secret. Feishu and Lark: the encrypt key.")
    token = SecretField(blank=True, help_text="Slack: the bot token. Feishu and Lark: the verification token.")
    app_id = models.CharField(
        "app ID",
        max_length=200,
        blank=True,
        help_text="Feishu and Lark: the app ID. DingTalk: the client ID, for replies later than 90 minutes.",
    )
    app_secret = SecretField(blank=True, help_text="Feishu and Lark: the app secret. DingTalk: the client secret.")
    rules = JSONText(
        default=list,
        blank=True,
        shape=list[KeywordRule],
        help_text='The first rule with a keyword in the message gives the skills: {"keywords": [], "skills": []}.',
    )
    classifier = models.CharField(
        max_length=200,
        blank=True,
        help_text="If no rule matches: the name of a tool that gets `text`, and gives skills.",
    )
    skills = JSONText(default=list, blank=True, shape=list[Label], help_text="The skills if nothing else gives any.")
    language = models.CharField(max_length=2, choices=LANGUAGES, default="en", help_text="Of the bot's own words.")
    enabled = models.BooleanField(default=True)

    class Meta:
        ordering = ["name", "pk"]
        constraints = [models.UniqueConstraint(fields=["name", "tenant"], name="bot_name_per_tenant")]

    @property
    def events_url(self) -> str:
        """The address to give to the platform."""
        return f"{settings.REACH_PUBLIC_URL}/chat/{self.public_id}"

    def clean(self) -> None:
        needed = self._NEEDS.get(self.type, ())
        errors = {name: f"A {self.get_type_display()} bot needs this." for name in needed if not getattr(self, name)}
        if not (self.rules or self.classifier or self.skills):
            errors["skills"] = "Give the bot default skills, rules or a classifier."
        if errors:
            raise ValidationError(errors)


class ChatMessage(models.Model):
    """A message that a bot has acknowledged. It outlives its content, so that a repeat is recognised."""

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    bot = models.ForeignKey(Bot, on_delete=models.CASCADE, db_index=False)
    platform_id = models.CharField(max_length=200)
    content = JSONText(null=True)
    received_at = models.DateTimeField(default=timezone.now, db_index=True)
    due_at = models.DateTimeField(null=True, default=timezone.now, help_text="Empty once it has been handled.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["bot", "platform_id"], name="chat_message_once")]
        indexes = [models.Index(fields=["due_at"], condition=models.Q(due_at__isnull=False), name="chat_message_due")]

    def __str__(self) -> str:
        return self.platform_id
