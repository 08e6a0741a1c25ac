import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import dispatch.models.indexes
import reach_core.fields
import reach_core.ids


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("registry", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Pulse",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("since", models.DateTimeField()),
                ("until", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Instance",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=200)),
                ("online", models.BooleanField(default=True)),
                ("draining", models.BooleanField(default=False)),
                (
                    "slots",
                    models.PositiveIntegerField(help_text="As it reported. The agent's limit also applies.", null=True),
                ),
                (
                    "skills",
                    reach_core.fields.JSONText(help_text="As it reported. Empty means all of the agent's.", null=True),
                ),
                ("tools", reach_core.fields.JSONText(help_text="As it reported. This grants nothing.", null=True)),
                (
                    "lists_tasks",
                    models.BooleanField(default=False, editable=False, help_text="It says which tasks it holds."),
                ),
                ("load", models.FloatField(default=0)),
                (
                    "stops",
                    reach_core.fields.JSONText(
                        editable=False, help_text="Ended attempts that its next heartbeat will hear of.", null=True
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("seen_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "listening_until",
                    models.DateTimeField(
                        default=django.utils.timezone.now,
                        editable=False,
                        help_text="Until then it can be expected to collect a task.",
                    ),
                ),
                (
                    "turn",
                    models.BigIntegerField(
                        default=0, editable=False, help_text="Higher if it was given a task more lately."
                    ),
                ),
                (
                    "agent",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="instances",
                        to="registry.agent",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Lane",
            fields=[
                (
                    "id",
                    models.BigIntegerField(
                        help_text="A hash of what its tasks have in common.", primary_key=True, serialize=False
                    ),
                ),
                ("skills", reach_core.fields.JSONText()),
                ("priority", models.CharField(max_length=10)),
                ("depth", models.PositiveIntegerField()),
                (
                    "for_agent",
                    models.BigIntegerField(help_text="A rotation chose this agent while it was full.", null=True),
                ),
                ("for_instance", models.BigIntegerField(help_text="Their sessions are on this instance.", null=True)),
                ("pending", models.IntegerField(default=0)),
                ("turn", models.BigIntegerField(default=0, help_text="Higher if it was served more lately.")),
                (
                    "tenant",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="registry.tenant",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Rotation",
            fields=[
                (
                    "id",
                    models.BigIntegerField(
                        help_text="A hash of the route, its agents and their weights.",
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("credits", reach_core.fields.JSONText()),
                (
                    "route",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="registry.route",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Session",
            fields=[
                (
                    "id",
                    models.BigIntegerField(
                        help_text="A hash of the tenant, route and session id.", primary_key=True, serialize=False
                    ),
                ),
                ("used_at", models.DateTimeField(db_index=True)),
                (
                    "instance",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="dispatch.instance",
                    ),
                ),
            ],
        ),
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
                (
                    "priority",
                    models.CharField(
                        choices=[("high", "High"), ("normal", "Normal"), ("low", "Low")],
                        default="normal",
                        max_length=10,
                    ),
                ),
                ("skills", reach_core.fields.JSONText(default=list)),
                ("input", reach_core.fields.JSONText(null=True)),
                ("result", reach_core.fields.JSONText(null=True)),
                ("error", reach_core.fields.JSONText(null=True)),
                ("progress", reach_core.fields.JSONText(help_text="The last progress message.", null=True)),
                ("checkpoint", reach_core.fields.JSONText(null=True)),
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
                ("idempotency_key", models.CharField(editable=False, max_length=32, null=True)),
                ("fingerprint", models.CharField(blank=True, editable=False, max_length=32)),
                ("retry_of", models.UUIDField(help_text="The first task in a line of operators' retries.", null=True)),
                ("depth", models.PositiveIntegerField(default=0)),
                ("has_subtasks", models.BooleanField(default=False)),
                ("open_subtasks", models.PositiveIntegerField(default=0)),
                ("lane", models.BigIntegerField(editable=False, null=True)),
                ("agent_name", models.CharField(blank=True, max_length=200)),
                ("instance_name", models.CharField(blank=True, max_length=200)),
                ("routing", reach_core.fields.JSONText(help_text="Why it went where it did.", null=True)),
                ("attempt", models.PositiveIntegerField(default=0)),
                ("max_attempts", models.PositiveIntegerField(default=3)),
                ("last_seq", models.PositiveIntegerField(default=0)),
                ("last_report", models.PositiveIntegerField(default=0, editable=False)),
                ("streaming", models.BooleanField(default=False, editable=False)),
                (
                    "accepted",
                    models.BooleanField(default=False, editable=False, help_text="Its HTTP agent will report later."),
                ),
                (
                    "unconfirmed",
                    reach_core.fields.JSONText(
                        editable=False, help_text="The claim, until something shows its reply arrived.", null=True
                    ),
                ),
                (
                    "spare_attempt",
                    models.PositiveIntegerField(
                        default=0, editable=False, help_text="Its latest spare lease's number."
                    ),
                ),
                ("token_budget", models.PositiveIntegerField(default=48000)),
                ("tokens_used", models.PositiveIntegerField(default=0)),
                (
                    "tools",
                    reach_core.fields.JSONText(help_text="The names of the tools that it has called.", null=True),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("dispatched_at", models.DateTimeField(null=True)),
                ("started_at", models.DateTimeField(help_text="When its latest attempt began.", null=True)),
                ("finished_at", models.DateTimeField(null=True)),
                ("deadline", models.DateTimeField(null=True)),
                (
                    "due_at",
                    models.DateTimeField(
                        editable=False,
                        help_text="The earlier of its deadline and its present state's timer.",
                        null=True,
                    ),
                ),
                (
                    "instance",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="tasks",
                        to="dispatch.instance",
                    ),
                ),
                (
                    "parent",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="subtasks",
                        to="dispatch.task",
                    ),
                ),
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
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="events",
                        to="dispatch.task",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Attempt",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "task", "number", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                ("agent_name", models.CharField(max_length=200)),
                ("instance_name", models.CharField(max_length=200)),
                ("outcome", models.CharField(help_text="succeeded, failed, cancelled or requeued", max_length=10)),
                ("stopped", models.BooleanField(default=False, help_text="The server ended it, not the agent.")),
                ("error", reach_core.fields.JSONText(null=True)),
                ("started_at", models.DateTimeField()),
                ("finished_at", models.DateTimeField()),
                (
                    "task",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="attempts",
                        to="dispatch.task",
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="instance",
            index=models.Index(fields=["online"], name="instance_online"),
        ),
        migrations.AddConstraint(
            model_name="instance",
            constraint=models.UniqueConstraint(fields=("agent", "name"), name="instance_name_per_agent"),
        ),
        migrations.AddIndex(
            model_name="task",
            index=dispatch.models.indexes.OnlyByFirstField(fields=["tenant", "id"], name="task_by_tenant"),
        ),
        migrations.AddIndex(
            model_name="task",
            index=dispatch.models.indexes.OnlyByFirstField(fields=["state", "id"], name="task_by_state"),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(condition=models.Q(("lane__isnull", False)), fields=["lane", "id"], name="task_queued"),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(condition=models.Q(("instance__isnull", False)), fields=["instance"], name="task_held"),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="task_due"),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(condition=models.Q(("parent__isnull", False)), fields=["parent"], name="task_by_parent"),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(("finished_at__isnull", False)), fields=["finished_at"], name="task_by_end"
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(fields=["trace_id"], name="task_by_trace"),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(("session_id__gt", "")), fields=["session_id", "id"], name="task_by_session"
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(condition=models.Q(("user_id__gt", "")), fields=["user_id", "id"], name="task_by_user"),
        ),
        migrations.AddConstraint(
            model_name="task",
            constraint=models.UniqueConstraint(
                condition=models.Q(("idempotency_key__isnull", False)), fields=("idempotency_key",), name="task_once"
            ),
        ),
    ]
