"""Running totals, so that no page or quota has to count calls."""

from datetime import UTC, datetime

from django.db import models

from gateway.models.calls import LOOSE
from reach_core.fields import JSONText


class ToolMinute(models.Model):
    """A tool's calls in one minute. The row without a tool counts all of them."""

    id = models.CharField(primary_key=True, max_length=40)
    tool = models.ForeignKey("registry.Tool", null=True, **LOOSE)
    minute = models.DateTimeField()
    calls = models.BigIntegerField(default=0)
    errors = models.BigIntegerField(default=0)
    tokens = models.BigIntegerField(default=0)
    tokens_before = models.BigIntegerField(default=0)
    latencies = JSONText(default=dict, help_text="Rounded milliseconds -> calls that were sent, failed ones too.")

    class Meta:
        indexes = [models.Index(fields=["tool", "minute"], name="toolminute_by_tool")]

    def __str__(self) -> str:
        return self.id


class Spend(models.Model):
    """What a tenant's calls to a tool have cost in one month. The row without a tool is the tenant's total."""

    id = models.CharField(primary_key=True, max_length=60)
    tenant = models.ForeignKey("registry.Tenant", **LOOSE)
    tool = models.ForeignKey("registry.Tool", null=True, **LOOSE)
    month = models.DateField(db_index=True)
    micros = models.BigIntegerField(default=0, help_text="Millionths, so that sums are exact.")

    def __str__(self) -> str:
        return self.id


class RefusedValue(models.Model):
    """An enum value that models keep sending, for the operator to adopt as a synonym."""

    id = models.CharField(primary_key=True, max_length=64)
    tool = models.ForeignKey("registry.Tool", **{**LOOSE, "db_index": True})
    argument = JSONText()
    value = JSONText()
    count = models.BigIntegerField(default=0)
    last_seen_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"{self.argument}={self.value}"


class ToolTotal(models.Model):
    """All calls ever made to the tools of one name. The empty name counts calls to tools that do not exist."""

    tool_name = models.CharField(primary_key=True, max_length=200)
    statuses = JSONText(default=dict, help_text="Status -> calls.")
    tokens = models.BigIntegerField(default=0)
    tokens_before = models.BigIntegerField(default=0)
    duration_ms = models.BigIntegerField(default=0, help_text="Of the calls that were sent.")
    latencies = JSONText(default=dict, help_text="As in ToolMinute.")

    def __str__(self) -> str:
        return self.tool_name


class Tally(models.Model):
    """What some table's rows add up to until a moment."""

    name = models.CharField(primary_key=True, max_length=40)
    until = models.DateTimeField(default=datetime.fromtimestamp(0, UTC))
    totals = JSONText(default=list, help_text="Each is a list of labels and then a number.")

    def __str__(self) -> str:
        return self.name
