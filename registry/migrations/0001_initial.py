import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import reach_core.fields
import registry.models.base
import registry.models.members
import registry.tool_rules


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Agent",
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
                ("description", models.TextField(blank=True)),
                (
                    "skills",
                    reach_core.fields.JSONText(
                        blank=True, default=list, help_text="A task goes to an agent with all of its skills."
                    ),
                ),
                (
                    "tools",
                    reach_core.fields.JSONText(
                        blank=True,
                        default=list,
                        help_text="The tools it may call, by name or by a pattern such as order.*. Empty means none.",
                    ),
                ),
                (
                    "tool_listing",
                    models.CharField(
                        choices=[("all", "Every allowed tool"), ("search", "Only search and call")],
                        default="all",
                        help_text="What MCP lists. With a large catalogue, search keeps the schemas out of the model's context.",
                        max_length=10,
                    ),
                ),
                (
                    "max_concurrency",
                    models.PositiveIntegerField(
                        default=5,
                        help_text="Tasks that one instance may hold at once.",
                        validators=[django.core.validators.MinValueValidator(1)],
                    ),
                ),
                (
                    "priority",
                    models.IntegerField(default=0, help_text="Among agents with a free slot, the highest goes first."),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[("active", "Active"), ("draining", "Draining"), ("disabled", "Disabled")],
                        default="active",
                        help_text="A draining agent finishes its tasks and gets no more. A disabled one is refused.",
                        max_length=10,
                    ),
                ),
                (
                    "transport",
                    models.CharField(
                        choices=[
                            ("pull", "Pull: it claims its tasks"),
                            ("http", "HTTP: tasks are posted to its address"),
                            ("a2a", "A2A: it speaks the Agent2Agent protocol"),
                        ],
                        default="pull",
                        max_length=10,
                    ),
                ),
                (
                    "address",
                    models.CharField(
                        blank=True,
                        help_text="For the HTTP and A2A transports.",
                        max_length=2000,
                        validators=[registry.models.base.validate_http_url],
                    ),
                ),
                (
                    "secret",
                    reach_core.fields.SecretField(
                        blank=True,
                        help_text="HTTP: the whsec_ secret that signs each task. A2A: the bearer token to send.",
                    ),
                ),
            ],
            options={
                "ordering": ["name", "pk"],
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Credential",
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
                    "shared",
                    models.BooleanField(
                        default=False, help_text="Use it for every tenant that has no credential of this name."
                    ),
                ),
                (
                    "type",
                    models.CharField(
                        choices=[
                            ("bearer", "Bearer token"),
                            ("basic", "User name and password"),
                            ("header", "Header"),
                            ("query", "Query parameter"),
                            ("oauth2_client_credentials", "OAuth2 client credentials"),
                            ("oauth2_refresh_token", "OAuth2 refresh token"),
                        ],
                        default="bearer",
                        max_length=30,
                    ),
                ),
                (
                    "secret",
                    reach_core.fields.SecretField(
                        blank=True, help_text="The token, password or key. For OAuth2, the client secret."
                    ),
                ),
                (
                    "username",
                    models.CharField(
                        blank=True,
                        help_text="Without one, the secret is sent as the user name.",
                        max_length=200,
                        verbose_name="user name",
                    ),
                ),
                (
                    "parameter",
                    models.CharField(
                        blank=True,
                        help_text="The name of the header or query parameter, such as X-API-Key.",
                        max_length=200,
                    ),
                ),
                (
                    "token_url",
                    models.CharField(
                        blank=True,
                        max_length=2000,
                        validators=[registry.models.base.validate_http_url],
                        verbose_name="token URL",
                    ),
                ),
                (
                    "authorize_url",
                    models.CharField(
                        blank=True,
                        help_text="Lets a person connect an account in the browser.",
                        max_length=2000,
                        validators=[registry.models.base.validate_http_url],
                        verbose_name="authorisation URL",
                    ),
                ),
                ("client_id", models.CharField(blank=True, max_length=500, verbose_name="client ID")),
                (
                    "client_auth",
                    models.CharField(
                        choices=[("basic", "In the Authorization header"), ("body", "In the request body")],
                        default="basic",
                        help_text="How the client ID and secret reach the token server.",
                        max_length=10,
                        verbose_name="client authentication",
                    ),
                ),
                ("scope", models.CharField(blank=True, help_text="Separated by spaces.", max_length=2000)),
                (
                    "oauth_params",
                    reach_core.fields.JSONText(
                        blank=True,
                        default=dict,
                        help_text='Added to token and authorisation requests: {"audience": "orders"}.',
                        verbose_name="OAuth parameters",
                    ),
                ),
                (
                    "refresh_token",
                    reach_core.fields.SecretField(
                        blank=True, help_text="The first one. Those that replace it are kept apart."
                    ),
                ),
                ("set_by_tenant", models.BooleanField(default=False, editable=False)),
            ],
            options={
                "ordering": ["name", "pk"],
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Revision",
            fields=[
                ("model", models.CharField(max_length=100, primary_key=True, serialize=False)),
                ("value", models.UUIDField()),
            ],
        ),
        migrations.CreateModel(
            name="Tenant",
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
                    "enabled",
                    models.BooleanField(default=True, help_text="A disabled tenant's keys and leases are refused."),
                ),
                (
                    "max_running_tasks",
                    models.PositiveIntegerField(
                        blank=True, help_text="Tasks that agents may hold at once. Empty means no limit.", null=True
                    ),
                ),
                (
                    "max_pending_tasks",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="Tasks that may wait in the queue. Empty means a fair share of it.",
                        null=True,
                    ),
                ),
                (
                    "max_slots_per_agent",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="Slots of any one agent that it may hold. Empty means no limit.",
                        null=True,
                    ),
                ),
                (
                    "tool_calls_per_minute",
                    models.PositiveIntegerField(
                        blank=True, help_text="Calls to all tools together. Empty means no limit.", null=True
                    ),
                ),
                (
                    "cost_per_month",
                    models.DecimalField(
                        blank=True,
                        decimal_places=6,
                        help_text="The cost of its calls in a calendar month, UTC. Empty means no limit.",
                        max_digits=15,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(0)],
                    ),
                ),
            ],
            options={
                "ordering": ["name"],
                "constraints": [models.UniqueConstraint(fields=("name",), name="tenant_name")],
            },
        ),
        migrations.CreateModel(
            name="Route",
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
                ("skill", models.CharField(help_text="It applies to tasks that need this skill.", max_length=200)),
                (
                    "strategy",
                    models.CharField(
                        choices=[
                            ("least_loaded", "Least Loaded"),
                            ("round_robin", "Round Robin"),
                            ("weighted_round_robin", "Weighted Round Robin"),
                            ("sticky", "Sticky by session"),
                        ],
                        default="least_loaded",
                        max_length=20,
                    ),
                ),
                (
                    "when_full",
                    models.CharField(
                        choices=[
                            ("queue", "Queue: wait for the chosen target"),
                            ("spill", "Spill: use another target, then a fallback"),
                        ],
                        default="queue",
                        help_text="Queueing keeps a weighted split exact and a session in one place.",
                        max_length=10,
                    ),
                ),
                ("enabled", models.BooleanField(default=True)),
                (
                    "tenant",
                    models.ForeignKey(
                        blank=True,
                        help_text="Leave empty to share it with every tenant.",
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
        migrations.CreateModel(
            name="Member",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="memberships",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="members", to="registry.tenant"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Key",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "name",
                    models.CharField(
                        blank=True, help_text="Where the key is used, for your own reference.", max_length=200
                    ),
                ),
                ("prefix", models.CharField(editable=False, max_length=12)),
                ("digest", models.CharField(editable=False, max_length=64, unique=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("expires_at", models.DateTimeField(blank=True, help_text="Empty means never.", null=True)),
                ("revoked_at", models.DateTimeField(editable=False, null=True)),
                ("last_used_at", models.DateTimeField(editable=False, null=True)),
                (
                    "agent",
                    models.ForeignKey(
                        blank=True, null=True, on_delete=django.db.models.deletion.CASCADE, to="registry.agent"
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        blank=True, null=True, on_delete=django.db.models.deletion.CASCADE, to="registry.tenant"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Invitation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "note",
                    models.CharField(blank=True, help_text="Whom it is for. Only operators see this.", max_length=200),
                ),
                ("digest", models.CharField(editable=False, max_length=64, unique=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("expires_at", models.DateTimeField(default=registry.models.members.in_a_week)),
                ("accepted_at", models.DateTimeField(editable=False, null=True)),
                ("accepted_by", models.CharField(blank=True, editable=False, max_length=150)),
                ("tenant", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="registry.tenant")),
            ],
        ),
        migrations.CreateModel(
            name="Grant",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("access_token", reach_core.fields.SecretField()),
                ("refresh_token", reach_core.fields.SecretField()),
                ("renew_at", models.DateTimeField(null=True)),
                ("rejected_at", models.DateTimeField(null=True)),
                ("refused_at", models.DateTimeField(null=True)),
                ("problem", models.TextField(blank=True)),
                ("claim", models.UUIDField(null=True)),
                ("claimed_until", models.DateTimeField(null=True)),
                (
                    "credential",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="grants", to="registry.credential"
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="registry.tenant"
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="credential",
            name="tenant",
            field=models.ForeignKey(
                blank=True,
                help_text="Without a tenant, it serves tenants' calls only if it is marked shared.",
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                to="registry.tenant",
            ),
        ),
        migrations.CreateModel(
            name="Change",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, verbose_name="when")),
                ("actor", models.CharField(max_length=200, verbose_name="who")),
                (
                    "door",
                    models.CharField(
                        choices=[
                            ("admin", "Admin"),
                            ("api", "API"),
                            ("portal", "Portal"),
                            ("manifest", "Manifest"),
                            ("command", "Command"),
                            ("system", "System"),
                        ],
                        max_length=10,
                        verbose_name="through",
                    ),
                ),
                (
                    "action",
                    models.CharField(help_text="created, changed, deleted, or a deed such as approved.", max_length=30),
                ),
                ("model", models.CharField(max_length=100)),
                ("object_id", models.CharField(max_length=64)),
                ("object_name", models.CharField(max_length=200)),
                (
                    "fields",
                    reach_core.fields.JSONText(
                        default=dict, help_text="Each field's value before and after, with secrets masked."
                    ),
                ),
                (
                    "previous",
                    reach_core.fields.SecretField(
                        blank=True, help_text="The values that a rollback restores, as JSON."
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="registry.tenant",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "audit log",
            },
        ),
        migrations.AddField(
            model_name="agent",
            name="tenant",
            field=models.ForeignKey(
                blank=True,
                help_text="Leave empty to share it with every tenant.",
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                to="registry.tenant",
            ),
        ),
        migrations.CreateModel(
            name="Tool",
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
                    "description",
                    models.TextField(blank=True, help_text="What a model reads to decide when to use the tool."),
                ),
                ("enabled", models.BooleanField(default=True)),
                ("kind", models.CharField(choices=[("http", "HTTP"), ("mcp", "MCP")], default="http", max_length=10)),
                (
                    "endpoint",
                    models.CharField(
                        help_text="A {name} in the path takes that argument.",
                        max_length=2000,
                        validators=[registry.models.base.validate_http_url, registry.tool_rules.validate_endpoint],
                    ),
                ),
                (
                    "method",
                    models.CharField(
                        choices=[
                            ("GET", "GET"),
                            ("HEAD", "HEAD"),
                            ("POST", "POST"),
                            ("PUT", "PUT"),
                            ("PATCH", "PATCH"),
                            ("DELETE", "DELETE"),
                            ("OPTIONS", "OPTIONS"),
                        ],
                        default="GET",
                        max_length=10,
                    ),
                ),
                (
                    "upstream_name",
                    models.CharField(blank=True, help_text="The tool's name on its MCP server.", max_length=200),
                ),
                (
                    "headers",
                    reach_core.fields.JSONText(
                        blank=True,
                        default=dict,
                        help_text="Sent with every call. Not for secrets.",
                        validators=[registry.tool_rules.validate_headers],
                    ),
                ),
                (
                    "layout",
                    reach_core.fields.JSONText(
                        blank=True,
                        default=dict,
                        help_text='Where arguments go, if not in the query or a JSON body: {"arguments": {"page": {"in": "header"}}}.',
                    ),
                ),
                (
                    "credential",
                    models.CharField(
                        blank=True,
                        help_text="A credential's name, looked up in the tenant for which the call is made.",
                        max_length=200,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^\\w[\\w.\\-]*\\Z",
                                "Use letters, digits, `.`, `_` and `-`, and start with a letter or digit.",
                            )
                        ],
                    ),
                ),
                (
                    "idempotent",
                    models.BooleanField(
                        blank=True,
                        help_text="Whether a call is safe to repeat. Unset means yes for GET and HEAD only.",
                        null=True,
                    ),
                ),
                (
                    "requires_approval",
                    models.BooleanField(default=False, help_text="A person approves each call first."),
                ),
                (
                    "request_schema",
                    reach_core.fields.JSONText(
                        blank=True,
                        help_text="JSON Schema. Without one, any object is accepted.",
                        null=True,
                        validators=[registry.tool_rules.validate_request_schema],
                    ),
                ),
                (
                    "response_schema",
                    reach_core.fields.JSONText(
                        blank=True,
                        help_text="A reply that departs from it gets a warning.",
                        null=True,
                        validators=[registry.tool_rules.validate_schema],
                    ),
                ),
                (
                    "validation",
                    models.CharField(
                        choices=[("repair", "Repair what has one meaning"), ("strict", "Strict")],
                        default="repair",
                        max_length=10,
                    ),
                ),
                (
                    "synonyms",
                    reach_core.fields.JSONText(
                        blank=True,
                        default=dict,
                        help_text='Other words for enum values: {"state": {"open": ["unresolved"]}}.',
                    ),
                ),
                (
                    "fixed",
                    reach_core.fields.JSONText(
                        blank=True,
                        default=dict,
                        help_text='Arguments that the model neither sees nor overrides: constants, "{tenant}" or "{user_id}".',
                    ),
                ),
                (
                    "trim",
                    reach_core.fields.JSONText(
                        blank=True,
                        default=dict,
                        help_text="keep, drop, max_items, max_text_chars and max_tokens (3000).",
                    ),
                ),
                (
                    "timeout_ms",
                    models.PositiveIntegerField(
                        default=10000,
                        help_text="The total deadline of one try.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(600000),
                        ],
                        verbose_name="timeout (ms)",
                    ),
                ),
                (
                    "max_reply_bytes",
                    models.PositiveIntegerField(
                        default=10000000,
                        help_text="After decompression.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(100000000),
                        ],
                    ),
                ),
                (
                    "max_concurrency",
                    models.PositiveIntegerField(
                        default=200,
                        help_text="Calls in flight at once, in each process.",
                        validators=[django.core.validators.MinValueValidator(1)],
                    ),
                ),
                (
                    "calls_per_minute",
                    models.PositiveIntegerField(
                        blank=True, help_text="From all tenants together. Empty means no limit.", null=True
                    ),
                ),
                (
                    "cost",
                    models.DecimalField(
                        blank=True,
                        decimal_places=6,
                        default=0,
                        help_text="Charged to the tenant's quota for each call sent.",
                        max_digits=15,
                        validators=[django.core.validators.MinValueValidator(0)],
                    ),
                ),
                (
                    "cache_seconds",
                    models.PositiveIntegerField(
                        default=0,
                        help_text="How long a tenant's reply is reused. Idempotent tools only; 0 turns it off.",
                    ),
                ),
                (
                    "breaker_failures",
                    models.PositiveIntegerField(
                        default=5,
                        help_text="Failures in a row that open the breaker.",
                        validators=[django.core.validators.MinValueValidator(1)],
                    ),
                ),
                (
                    "breaker_p99_ms",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="The last minute's P99 that opens the breaker. Empty means 10 s, or the timeout if longer.",
                        null=True,
                        verbose_name="breaker P99 (ms)",
                    ),
                ),
                ("import_prefix", models.CharField(blank=True, editable=False, max_length=200)),
                ("imported", reach_core.fields.JSONText(blank=True, default=dict, editable=False)),
                (
                    "tenant",
                    models.ForeignKey(
                        blank=True,
                        help_text="Leave empty to share it with every tenant.",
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
        migrations.CreateModel(
            name="ToolLimit",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("calls_per_minute", models.PositiveIntegerField(blank=True, null=True)),
                (
                    "cost_per_month",
                    models.DecimalField(
                        blank=True,
                        decimal_places=6,
                        max_digits=15,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(0)],
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="tool_limits", to="registry.tenant"
                    ),
                ),
                (
                    "tool",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="limits", to="registry.tool"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="RouteTarget",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "weight",
                    models.PositiveIntegerField(
                        default=1, help_text="Its share under weighted round robin. 0 means none."
                    ),
                ),
                (
                    "fallback",
                    models.BooleanField(
                        default=False,
                        help_text="Used only when no other target is online or, on a route that spills, free.",
                    ),
                ),
                (
                    "agent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="registry.agent"
                    ),
                ),
                (
                    "route",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="targets", to="registry.route"
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
                "constraints": [models.UniqueConstraint(fields=("route", "agent"), name="route_target_once")],
            },
        ),
        migrations.AddConstraint(
            model_name="route",
            constraint=models.UniqueConstraint(fields=("name", "tenant"), name="route_name_per_tenant"),
        ),
        migrations.AddConstraint(
            model_name="route",
            constraint=models.UniqueConstraint(
                condition=models.Q(("tenant", None)),
                fields=("name",),
                name="route_shared_name",
                violation_error_message="A shared one with this name already exists.",
            ),
        ),
        migrations.AddConstraint(
            model_name="member",
            constraint=models.UniqueConstraint(fields=("tenant", "user"), name="member_once"),
        ),
        migrations.AddConstraint(
            model_name="key",
            constraint=models.CheckConstraint(
                condition=models.Q(("tenant__isnull", True), ("agent__isnull", True), _connector="XOR"),
                name="key_has_one_owner",
                violation_error_message="Choose either a tenant or an agent.",
            ),
        ),
        migrations.AddConstraint(
            model_name="grant",
            constraint=models.UniqueConstraint(fields=("credential", "tenant"), name="one_grant_per_tenant"),
        ),
        migrations.AddConstraint(
            model_name="grant",
            constraint=models.UniqueConstraint(
                condition=models.Q(("tenant", None)), fields=("credential",), name="one_own_grant"
            ),
        ),
        migrations.AddConstraint(
            model_name="credential",
            constraint=models.UniqueConstraint(fields=("name", "tenant"), name="credential_name_per_tenant"),
        ),
        migrations.AddConstraint(
            model_name="credential",
            constraint=models.UniqueConstraint(
                condition=models.Q(("tenant", None)),
                fields=("name",),
                name="credential_shared_name",
                violation_error_message="A shared one with this name already exists.",
            ),
        ),
        migrations.AddIndex(
            model_name="change",
            index=models.Index(fields=["model", "object_id", "id"], name="changes_of_object"),
        ),
        migrations.AddConstraint(
            model_name="agent",
            constraint=models.UniqueConstraint(fields=("name", "tenant"), name="agent_name_per_tenant"),
        ),
        migrations.AddConstraint(
            model_name="agent",
            constraint=models.UniqueConstraint(
                condition=models.Q(("tenant", None)),
                fields=("name",),
                name="agent_shared_name",
                violation_error_message="A shared one with this name already exists.",
            ),
        ),
        migrations.AddConstraint(
            model_name="tool",
            constraint=models.UniqueConstraint(fields=("name", "tenant"), name="tool_name_per_tenant"),
        ),
        migrations.AddConstraint(
            model_name="tool",
            constraint=models.UniqueConstraint(
                condition=models.Q(("tenant", None)),
                fields=("name",),
                name="tool_shared_name",
                violation_error_message="A shared one with this name already exists.",
            ),
        ),
        migrations.AddConstraint(
            model_name="toollimit",
            constraint=models.UniqueConstraint(fields=("tenant", "tool"), name="one_limit_per_tenant_and_tool"),
        ),
    ]
