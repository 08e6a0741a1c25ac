import datetime

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import reach_core.fields
import reach_core.ids


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("dispatch", "0001_initial"),
        ("registry", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Tally",
            fields=[
                ("name", models.CharField(max_length=40, primary_key=True, serialize=False)),
                ("until", models.DateTimeField(default=datetime.datetime(1970, 1, 1, 0, 0, tzinfo=datetime.UTC))),
                (
                    "totals",
                    reach_core.fields.JSONText(default=list, help_text="Each is a list of labels and then a number."),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ToolTotal",
            fields=[
                ("tool_name", models.CharField(max_length=200, primary_key=True, serialize=False)),
                ("statuses", reach_core.fields.JSONText(default=dict, help_text="Status -> calls.")),
                ("tokens", models.BigIntegerField(default=0)),
                ("tokens_before", models.BigIntegerField(default=0)),
                ("duration_ms", models.BigIntegerField(default=0, help_text="Of the calls that were sent.")),
                ("latencies", reach_core.fields.JSONText(default=dict, help_text="As in ToolMinute.")),
            ],
        ),
        migrations.CreateModel(
            name="McpServer",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(max_length=32, unique=True)),
                ("prefix", models.CharField(max_length=200)),
                ("endpoint", models.CharField(max_length=2000)),
                (
                    "state",
                    models.CharField(
                        choices=[("ok", "OK"), ("changed", "Changed"), ("down", "Down"), ("unchecked", "Not checked")],
                        default="unchecked",
                        max_length=10,
                    ),
                ),
                ("problem", models.TextField(blank=True)),
                ("offered", reach_core.fields.JSONText(help_text="The tools that it last listed.", null=True)),
                ("checked_at", models.DateTimeField(null=True)),
                ("due_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "tenant",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="registry.tenant"
                    ),
                ),
            ],
            options={
                "verbose_name": "MCP server",
                "ordering": ["prefix", "pk"],
            },
        ),
        migrations.CreateModel(
            name="RefusedValue",
            fields=[
                ("id", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("argument", reach_core.fields.JSONText()),
                ("value", reach_core.fields.JSONText()),
                ("count", models.BigIntegerField(default=0)),
                ("last_seen_at", models.DateTimeField()),
                (
                    "tool",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="registry.tool",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Spend",
            fields=[
                ("id", models.CharField(max_length=60, primary_key=True, serialize=False)),
                ("month", models.DateField(db_index=True)),
                ("micros", models.BigIntegerField(default=0, help_text="Millionths, so that sums are exact.")),
                (
                    "tenant",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="registry.tenant",
                    ),
                ),
                (
                    "tool",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="registry.tool",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Call",
            fields=[
                (
                    "id",
                    models.UUIDField(default=reach_core.ids.new_id, editable=False, primary_key=True, serialize=False),
                ),
                ("tool_name", models.CharField(max_length=200)),
                ("agent_name", models.CharField(blank=True, max_length=200)),
                ("attempt", models.PositiveIntegerField(default=0)),
                ("entry", models.CharField(help_text="The door it came in by.", max_length=20)),
                ("trace_id", models.CharField(max_length=32)),
                ("session_id", models.CharField(blank=True, max_length=200)),
                ("arguments", reach_core.fields.JSONText(help_text="As the agent gave them.", null=True)),
                (
                    "prepared",
                    reach_core.fields.JSONText(
                        help_text="After repairs and fixed arguments, if those changed anything.", null=True
                    ),
                ),
                ("select", reach_core.fields.JSONText(null=True)),
                ("repairs", reach_core.fields.JSONText(default=list)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("ok", "OK"),
                            ("pending", "Pending"),
                            ("awaiting_approval", "Awaiting approval"),
                            ("invalid_arguments", "Invalid arguments"),
                            ("denied", "Denied"),
                            ("upstream_error", "Upstream error"),
                            ("timeout", "Timeout"),
                            ("outcome_unknown", "Outcome unknown"),
                            ("circuit_open", "Circuit open"),
                            ("unavailable", "Unavailable"),
                            ("rate_limited", "Rate limited"),
                            ("quota_exceeded", "Quota exceeded"),
                            ("budget_exceeded", "Budget exceeded"),
                        ],
                        default="pending",
                        max_length=20,
                    ),
                ),
                ("data", reach_core.fields.JSONText(null=True)),
                ("error", reach_core.fields.JSONText(null=True)),
                ("warnings", reach_core.fields.JSONText(default=list)),
                ("trimmed", reach_core.fields.JSONText(null=True)),
                ("summary", reach_core.fields.JSONText(default=str)),
                ("tokens", models.PositiveIntegerField(default=0)),
                ("tokens_before", models.PositiveIntegerField(default=0)),
                ("duration_ms", models.PositiveIntegerField(default=0)),
                ("tries", models.PositiveSmallIntegerField(default=0)),
                ("upstream_status", models.PositiveSmallIntegerField(null=True)),
                ("cost_micros", models.BigIntegerField(default=0)),
                ("write", models.BooleanField(default=False, help_text="Not safe to repeat.")),
                (
                    "journal_id",
                    models.UUIDField(help_text="Shared by a task and an operator's retries of it.", null=True),
                ),
                (
                    "journalled",
                    models.BooleanField(
                        default=False, help_text="A later attempt gets this result instead of a new one."
                    ),
                ),
                ("fingerprint", models.CharField(blank=True, max_length=64)),
                ("idempotency_key", models.CharField(blank=True, max_length=255)),
                (
                    "replayed_in",
                    models.CharField(
                        blank=True, help_text="The last attempt that was given this result.", max_length=50
                    ),
                ),
                ("background", models.BooleanField(default=False)),
                (
                    "running",
                    models.BooleanField(default=False, help_text="A process has taken it, and may have sent it."),
                ),
                (
                    "due_at",
                    models.DateTimeField(
                        help_text="While it is open: when to run it, when approval expires, or when to give it up as lost.",
                        null=True,
                    ),
                ),
                ("decided_by", models.CharField(blank=True, max_length=200)),
                ("decided_at", models.DateTimeField(null=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "agent",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="registry.agent",
                    ),
                ),
                (
                    "replay_of",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="gateway.call",
                    ),
                ),
                (
                    "task",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="dispatch.task",
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="registry.tenant",
                    ),
                ),
                (
                    "tool",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="registry.tool",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["tenant", "id"], name="call_by_tenant"),
                    models.Index(fields=["tool", "id"], name="call_by_tool"),
                    models.Index(fields=["status", "id"], name="call_by_status"),
                    models.Index(fields=["trace_id"], name="call_by_trace"),
                    models.Index(fields=["session_id", "id"], name="call_by_session"),
                    models.Index(
                        condition=models.Q(("task__isnull", False)), fields=["task", "id"], name="call_by_task"
                    ),
                    models.Index(
                        condition=models.Q(("journal_id__isnull", False)),
                        fields=["journal_id", "id"],
                        name="call_journal",
                    ),
                    models.Index(
                        condition=models.Q(("replay_of__isnull", False)), fields=["replay_of"], name="call_replays"
                    ),
                    models.Index(condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="call_open"),
                ],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("idempotency_key__gt", "")),
                        fields=("tenant", "idempotency_key"),
                        name="call_key_once",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="ToolMinute",
            fields=[
                ("id", models.CharField(max_length=40, primary_key=True, serialize=False)),
                ("minute", models.DateTimeField()),
                ("calls", models.BigIntegerField(default=0)),
                ("errors", models.BigIntegerField(default=0)),
                ("tokens", models.BigIntegerField(default=0)),
                ("tokens_before", models.BigIntegerField(default=0)),
                (
                    "latencies",
                    reach_core.fields.JSONText(
                        default=dict, help_text="Rounded milliseconds -> calls that were sent, failed ones too."
                    ),
                ),
                (
                    "tool",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="registry.tool",
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["tool", "minute"], name="toolminute_by_tool")],
            },
        ),
    ]
