import uuid

import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import notify.adapters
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
            name="CallbackSecret",
            fields=[
                ("secret", reach_core.fields.SecretField(blank=True)),
                ("previous_secret", reach_core.fields.SecretField(blank=True, editable=False)),
                ("previous_secret_expires_at", models.DateTimeField(editable=False, null=True)),
                (
                    "tenant",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        serialize=False,
                        to="registry.tenant",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Bot",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "name",
                    models.CharField(
                        max_length=200,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^\\w[\\w.\\-]*\\Z",
                                "Use letters, digits, `.`, `_` and `-`, and start with a letter or digit.",
                            )
                        ],
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                (
                    "type",
                    models.CharField(
                        choices=[("slack", "Slack"), ("feishu", "Feishu"), ("lark", "Lark"), ("dingtalk", "DingTalk")],
                        max_length=20,
                    ),
                ),
                ("public_id", models.UUIDField(default=uuid.uuid4, editable=False, unique=True)),
                (
                    "secret",
                    reach_core.fields.SecretField(
                        blank=True, help_text="Slack: the signing secret. Feishu and Lark: the encrypt key."
                    ),
                ),
                (
                    "token",
                    reach_core.fields.SecretField(
                        blank=True, help_text="Slack: the bot token. Feishu and Lark: the verification token."
                    ),
                ),
                (
                    "app_id",
                    models.CharField(
                        blank=True,
                        help_text="Feishu and Lark: the app ID. DingTalk: the client ID, for replies later than 90 minutes.",
                        max_length=200,
                        verbose_name="app ID",
                    ),
                ),
                (
                    "app_secret",
                    reach_core.fields.SecretField(
                        blank=True, help_text="Feishu and Lark: the app secret. DingTalk: the client secret."
                    ),
                ),
                (
                    "rules",
                    reach_core.fields.JSONText(
                        blank=True,
                        default=list,
                        help_text='The first rule with a keyword in the message gives the skills: {"keywords": [], "skills": []}.',
                    ),
                ),
                (
                    "classifier",
                    models.CharField(
                        blank=True,
                        help_text="If no rule matches: the name of a tool that gets `text`, and gives skills.",
                        max_length=200,
                    ),
                ),
                (
                    "skills",
                    reach_core.fields.JSONText(
                        blank=True, default=list, help_text="The skills if nothing else gives any."
                    ),
                ),
                (
                    "language",
                    models.CharField(
                        choices=[("en", "English"), ("zh", "中文")],
                        default="en",
                        help_text="Of the bot's own words.",
                        max_length=2,
                    ),
                ),
                ("enabled", models.BooleanField(default=True)),
                ("tenant", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="registry.tenant")),
            ],
            options={
                "ordering": ["name", "pk"],
            },
        ),
        migrations.CreateModel(
            name="ChatMessage",
            fields=[
                (
                    "id",
                    models.UUIDField(default=reach_core.ids.new_id, editable=False, primary_key=True, serialize=False),
                ),
                ("platform_id", models.CharField(max_length=200)),
                ("content", reach_core.fields.JSONText(null=True)),
                ("received_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                (
                    "due_at",
                    models.DateTimeField(
                        default=django.utils.timezone.now, help_text="Empty once it has been handled.", null=True
                    ),
                ),
                (
                    "bot",
                    models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, to="notify.bot"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                (
                    "id",
                    models.UUIDField(default=reach_core.ids.new_id, editable=False, primary_key=True, serialize=False),
                ),
                ("channel", models.CharField(help_text="The adapter that carries it.", max_length=30)),
                (
                    "destination",
                    reach_core.fields.JSONText(help_text="Where it goes, if not to an endpoint.", null=True),
                ),
                ("type", models.CharField(max_length=30)),
                ("seq", models.PositiveIntegerField(default=0, help_text="The number of the task's event.")),
                (
                    "data",
                    reach_core.fields.JSONText(
                        help_text="Empty for a final result, which is read from the task.", null=True
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("sending", "Sending"),
                            ("delivered", "Delivered"),
                            ("failed", "Failed"),
                            ("skipped", "Skipped"),
                        ],
                        default="pending",
                        max_length=10,
                    ),
                ),
                ("attempt_count", models.PositiveIntegerField(default=0)),
                (
                    "failures",
                    models.PositiveIntegerField(default=0, help_text="Since it was created or last replayed."),
                ),
                ("last_error", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("finished_at", models.DateTimeField(null=True)),
                (
                    "lane",
                    models.CharField(help_text="The queue that it waits in: one for each destination.", max_length=80),
                ),
                (
                    "sequence",
                    models.CharField(
                        blank=True,
                        help_text="Unfinished deliveries that share it are sent one by one, by `seq`.",
                        max_length=80,
                    ),
                ),
                (
                    "due_at",
                    models.DateTimeField(
                        help_text="The next attempt or, during one, when its claim runs out. Empty if it is not its turn.",
                        null=True,
                    ),
                ),
                (
                    "task",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="deliveries",
                        to="dispatch.task",
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        db_index=False, null=True, on_delete=django.db.models.deletion.CASCADE, to="registry.tenant"
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "deliveries",
            },
        ),
        migrations.CreateModel(
            name="DeliveryAttempt",
            fields=[
                (
                    "id",
                    models.UUIDField(default=reach_core.ids.new_id, editable=False, primary_key=True, serialize=False),
                ),
                ("number", models.PositiveIntegerField()),
                ("started_at", models.DateTimeField()),
                ("duration_ms", models.PositiveIntegerField(null=True)),
                ("status", models.PositiveIntegerField(help_text="The receiver's HTTP status.", null=True)),
                ("error", models.TextField(blank=True, help_text="Empty if it succeeded.")),
                ("response", models.TextField(blank=True, help_text="The start of the receiver's answer.")),
                (
                    "delivery",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="attempts", to="notify.delivery"
                    ),
                ),
            ],
            options={
                "ordering": ["number"],
            },
        ),
        migrations.CreateModel(
            name="Endpoint",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "name",
                    models.CharField(
                        max_length=200,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^\\w[\\w.\\-]*\\Z",
                                "Use letters, digits, `.`, `_` and `-`, and start with a letter or digit.",
                            )
                        ],
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("previous_secret", reach_core.fields.SecretField(blank=True, editable=False)),
                ("previous_secret_expires_at", models.DateTimeField(editable=False, null=True)),
                ("type", models.CharField(choices=notify.adapters.endpoint_types, default="webhook", max_length=30)),
                (
                    "url",
                    models.CharField(
                        help_text="A part that may be secret is stored encrypted, and shown as ….",
                        max_length=2000,
                        verbose_name="URL",
                    ),
                ),
                ("hidden_url", reach_core.fields.SecretField(blank=True, editable=False)),
                (
                    "place",
                    models.CharField(
                        blank=True,
                        editable=False,
                        help_text="A digest of the URL. Endpoints in one place share its rate limit.",
                        max_length=32,
                    ),
                ),
                (
                    "secret",
                    reach_core.fields.SecretField(
                        blank=True,
                        help_text="Webhook and Redis Stream: the whsec_ signing secret, generated if left empty. Feishu and DingTalk: the robot's signing secret, if it has one.",
                    ),
                ),
                (
                    "stream",
                    models.CharField(
                        default="agent-reach",
                        help_text="Redis Stream only: the stream's key.",
                        max_length=200,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^(?!reach:|rq:|asgi)[!-~]+\\Z", "Use ASCII with no spaces, and no reserved prefix."
                            )
                        ],
                    ),
                ),
                (
                    "language",
                    models.CharField(
                        choices=[("en", "English"), ("zh", "中文")],
                        default="en",
                        help_text="Chat only: of the labels.",
                        max_length=2,
                    ),
                ),
                (
                    "events",
                    reach_core.fields.JSONText(
                        blank=True,
                        default=list,
                        help_text="Event types, or patterns such as task.*. Empty means final results or, with no tenant, alerts.",
                    ),
                ),
                ("sub_tasks", models.BooleanField(default=False, help_text="Send the events of sub-tasks too.")),
                (
                    "enabled",
                    models.BooleanField(default=True, help_text="While it is off, its deliveries are kept for replay."),
                ),
                ("disabled_reason", models.TextField(blank=True, editable=False)),
                ("failing_since", models.DateTimeField(editable=False, null=True)),
                ("last_error", models.TextField(blank=True, editable=False)),
                (
                    "tenant",
                    models.ForeignKey(
                        blank=True,
                        help_text="Leave empty for an operator's endpoint, which gets the alerts of the whole system.",
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        to="registry.tenant",
                    ),
                ),
            ],
            options={
                "ordering": ["name", "pk"],
                "abstract": False,
            },
        ),
        migrations.AddField(
            model_name="delivery",
            name="endpoint",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="deliveries",
                to="notify.endpoint",
            ),
        ),
        migrations.CreateModel(
            name="Inbox",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("user_id", models.CharField(max_length=200)),
                ("last_seq", models.PositiveBigIntegerField(default=0)),
                ("read_seq", models.PositiveBigIntegerField(default=0)),
                (
                    "tenant",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, to="registry.tenant"
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "inboxes",
            },
        ),
        migrations.CreateModel(
            name="InboxMessage",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "inbox", "seq", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("seq", models.PositiveBigIntegerField()),
                (
                    "inbox",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="messages",
                        to="notify.inbox",
                    ),
                ),
                (
                    "task",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="inbox_messages", to="dispatch.task"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="PushConfig",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(help_text="Its id, in A2A's terms.", max_length=200)),
                ("url", reach_core.fields.SecretField()),
                ("token", reach_core.fields.SecretField(blank=True)),
                ("scheme", models.CharField(blank=True, max_length=200)),
                ("credentials", reach_core.fields.SecretField(blank=True)),
                (
                    "task",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="push_configs",
                        to="dispatch.task",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Alert",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("failures", "Many failures"),
                            ("error_rate", "Rising error rate"),
                            ("breaker_open", "Open breaker"),
                            ("agent_offline", "Offline agent"),
                            ("approval", "Call awaiting approval"),
                            ("endpoint_disabled", "Disabled endpoint"),
                        ],
                        max_length=20,
                    ),
                ),
                (
                    "subject",
                    models.CharField(help_text="Which tool, agent, call or endpoint it is about.", max_length=100),
                ),
                ("summary", models.TextField()),
                ("link", models.CharField(blank=True, max_length=2000)),
                ("fired_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("resolved_at", models.DateTimeField(db_index=True, null=True)),
                (
                    "tenant",
                    models.ForeignKey(
                        help_text="The tenant that hears of it too.",
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        to="registry.tenant",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("resolved_at", None)), fields=("kind", "subject"), name="alert_fires_once"
                    )
                ],
            },
        ),
        migrations.AddConstraint(
            model_name="bot",
            constraint=models.UniqueConstraint(fields=("name", "tenant"), name="bot_name_per_tenant"),
        ),
        migrations.AddIndex(
            model_name="chatmessage",
            index=models.Index(
                condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="chat_message_due"
            ),
        ),
        migrations.AddConstraint(
            model_name="chatmessage",
            constraint=models.UniqueConstraint(fields=("bot", "platform_id"), name="chat_message_once"),
        ),
        migrations.AddConstraint(
            model_name="endpoint",
            constraint=models.UniqueConstraint(fields=("name", "tenant"), name="endpoint_name_per_tenant"),
        ),
        migrations.AddConstraint(
            model_name="endpoint",
            constraint=models.UniqueConstraint(
                condition=models.Q(("tenant", None)),
                fields=("name",),
                name="endpoint_shared_name",
                violation_error_message="A shared one with this name already exists.",
            ),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(
                condition=models.Q(("due_at__isnull", False)), fields=["lane", "due_at"], name="delivery_queue"
            ),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(
                condition=models.Q(("finished_at__isnull", True)), fields=["sequence", "seq"], name="delivery_sequence"
            ),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(fields=["tenant", "id"], name="delivery_by_tenant"),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(fields=["endpoint", "id"], name="delivery_by_endpoint"),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(fields=["state", "id"], name="delivery_by_state"),
        ),
        migrations.AddConstraint(
            model_name="inbox",
            constraint=models.UniqueConstraint(fields=("tenant", "user_id"), name="inbox_per_user"),
        ),
        migrations.AddConstraint(
            model_name="pushconfig",
            constraint=models.UniqueConstraint(fields=("task", "name"), name="push_config_name_per_task"),
        ),
    ]
