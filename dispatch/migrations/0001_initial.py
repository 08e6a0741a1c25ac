import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import reach_core.fields
import reach_core.ids


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("registry", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Task",
            fields=[
                (
                    "id",
                    models.UUIDField(default=reach_core.ids.new_id, editable=False, primary_key=True, serialize=False),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("dispatched", "Dispatched"),
                            ("running", "Running"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="pending",
                        max_length=10,
                    ),
                ),
                ("skills", reach_core.fields.JSONText(default=list)),
                ("input", reach_core.fields.JSONText(null=True)),
                ("result", reach_core.fields.JSONText(null=True)),
                ("error", reach_core.fields.JSONText(null=True)),
                ("agent_name", models.CharField(blank=True, max_length=200)),
                ("attempt", models.PositiveIntegerField(default=0)),
                ("last_seq", models.PositiveIntegerField(default=0)),
                ("entry", models.CharField(default="api", help_text="The door it came in by.", max_length=20)),
                (
                    "reply_to",
                    reach_core.fields.JSONText(
                        help_text="Where its result goes besides the tenant's endpoints.", null=True
                    ),
                ),
                ("trace_id", models.CharField(max_length=32)),
                ("session_id", models.CharField(blank=True, max_length=200)),
                ("user_id", models.CharField(blank=True, max_length=200)),
                ("token_budget", models.PositiveIntegerField(default=48000)),
                ("tokens_used", models.PositiveIntegerField(default=0)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("started_at", models.DateTimeField(null=True)),
                ("finished_at", models.DateTimeField(null=True)),
                (
                    "tenant",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.PROTECT, to="registry.tenant"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "task", "seq", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("seq", models.PositiveIntegerField()),
                ("type", models.CharField(max_length=30)),
                ("data", reach_core.fields.JSONText(null=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "task",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="events",
                        to="dispatch.task",
                    ),
                ),
            ],
        ),
    ]
