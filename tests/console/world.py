"""An installation with something on every page, made through the product's own actions."""

import itertools

from django.contrib.auth.models import User
from django.urls import reverse

from dispatch import actions, claiming, leases, reporting, steps
from dispatch.claiming import Claim, ClaimRequest
from dispatch.models import Task
from dispatch.submitting import Submission, TaskRequest
from gateway import history
from gateway.mcp_upstream import watching
from gateway.models import Call, McpServer
from gateway.pipeline import CallRequest, call_tool
from notify import actions as notify
from notify.models import Bot, Delivery, DeliveryAttempt
from reach_core import runtime
from reach_site.console.site import site
from reach_site.console.templatetags.console import admin_url
from registry import invitations, keys
from registry.models import Agent, Credential, Invitation, Key, Route, Tenant, Tool, ToolLimit

SCHEMA = {
    "type": "object",
    "required": ["state"],
    "properties": {"state": {"enum": ["open", "closed"]}, "limit": {"type": "integer"}, "note": {"type": "string"}},
}


class World:
    def __init__(self, tenant, upstream):
        self.tenant, self.upstream = tenant, upstream
        self.agent = Agent.objects.create(name="triage", skills=["work"], tools=["*"], max_concurrency=1000)
        self._numbers = itertools.count(1)

    def tool(self, name="tickets.search", reply=None, status=200, **fields):
        endpoint = self.upstream.on(f"/{name}", {"ok": True} if reply is None else reply, status)
        return Tool.objects.create(name=name, endpoint=endpoint, **fields)

    def submit(self, count=1, tenant=None, under=None, skills=("work",), **fields):
        request, parent = TaskRequest(skills=list(skills), **fields), under and leases.read(under.lease)
        return actions.submit([Submission(tenant or self.tenant, request, parent=parent) for _ in range(count)])[0]

    def claim(self, agent=None, instance="one"):
        claim = Claim(agent or self.agent, ClaimRequest(instance=instance), most=1000)
        return steps.run_now(claiming.announce, [claim])[0].assignments

    def start(self, **fields):
        task = self.submit(**fields)
        return next(held for held in self.claim() if held.id == task.pk)

    def report(self, held, *messages):
        steps.run_now(reporting.report, [[(leases.read(held.lease), message) for message in messages]])

    def call(self, tool, arguments=None, held=None, **fields):
        tenant = self.tenant
        if held:
            fields.update(lease=leases.read(held.lease), task=Task.objects.get(pk=held.id))
            tenant = fields["task"].tenant
        reply = runtime.run(call_tool(CallRequest(tenant, tool.name, arguments or {}, "api", self.agent, **fields)))
        runtime.run(history.flush())
        return Call.objects.get(pk=reply.id)

    def fill(self, text):
        """One more of everything, with `text` wherever a user or an upstream can put it. Returns the pages."""
        n = next(self._numbers)
        tenant = Tenant.objects.create(name=f"tenant{n}", cost_per_month=100, max_running_tasks=50)
        agent = Agent.objects.create(name=f"agent{n}", tenant=tenant, description=text, skills=[text], tools=[text])
        self.claim(agent, text)
        route = Route.objects.create(name=f"route{n}", skill=text, strategy="weighted_round_robin", tenant=tenant)
        route.targets.create(agent=agent, weight=3)
        credential = Credential.objects.create(name=f"key{n}", tenant=tenant, type="basic", username=text, secret="x9")
        keys.issue(key := Key(tenant=tenant, name=text))
        token = invitations.issue(invitation := Invitation(tenant=tenant, note=text))
        member = invitations.accept(token, User(username=f"member{n}"))
        bot = Bot.objects.create(name=f"bot{n}", tenant=tenant, type="slack", app_id=text, skills=[text])
        endpoint = notify.create_endpoint(tenant, name=f"hook{n}", url=f"{self.upstream.url}/hook")
        tool = self.tool(f"search{n}", {text: text}, request_schema=SCHEMA, cost=2, headers={"X-Note": "a"})
        tool.description = text
        tool.save()
        ToolLimit.objects.create(tenant=tenant, tool=tool, calls_per_minute=100)
        offered = [{"name": text, "description": text, "inputSchema": {"type": "object"}}]
        Tool.objects.create(name=f"mcp{n}.a", kind="mcp", endpoint=self.upstream.url, upstream_name="a")
        server = self._mcp_server(f"mcp{n}", offered, text)

        held = self.start(tenant=tenant, input={text: text}, session_id=text, user_id=text)
        self.report(held, reporting.Progress(message=text), reporting.Output(text=text))
        self.submit(tenant=tenant, under=held, input=text)
        calls = [
            self.call(tool, {"state": "OPEN", "note": text}, held),
            self.call(tool, {"state": text}, held),
            self.call(self.tool(f"broken{n}", {"message": text}, 400), {}, held),
            self.call(self.tool(f"refund{n}", method="POST", requires_approval=True), {text: text}, session_id=text),
        ]
        self.report(held, reporting.Fail(error=text))
        runtime.run(runtime.settle())
        delivery = Delivery.objects.get(task=held.id)
        Delivery.objects.filter(pk=delivery.pk).update(last_error=text, attempt_count=1, failures=1)
        DeliveryAttempt.objects.create(
            delivery=delivery, number=1, started_at=delivery.created_at, duration_ms=4, error=text, response=text
        )
        type(endpoint).objects.filter(pk=endpoint.pk).update(failing_since=delivery.created_at, last_error=text)
        configured = [tenant, agent, route, credential, key, bot, endpoint, tool]
        return [
            *fixed_pages(),
            *(admin_url(row, page) for row in configured for page in ("show", "change", "history")),
            *(admin_url(row) for row in [Task(pk=held.id), *calls, delivery, server, invitation, member]),
            *(admin_url(tool, page) for page in ("try_it", "trim", "delete")),
            reverse("find", query={"q": text}),
            "/admin/gateway/call/?status=failed",
        ]

    def _mcp_server(self, prefix, offered, problem):
        watching._claim_due()
        McpServer.objects.filter(prefix=prefix).update(offered=offered, state="changed", problem=problem)
        return McpServer.objects.get(prefix=prefix)


def fixed_pages():
    """Those that need no row. Users' pages are left out: an operator cannot see them."""
    reverse("admin:index")  # Loads the admin classes.
    models = [(model._meta, admin) for model, admin in site._registry.items() if model._meta.app_label != "auth"]
    return [
        *map(reverse, ["admin:index", "board", "approvals", "find", "import-openapi", "import-mcp"]),
        *(reverse(f"admin:{meta.app_label}_{meta.model_name}_changelist") for meta, _ in models),
        *(
            reverse(f"admin:{meta.app_label}_{meta.model_name}_add")
            for meta, admin in models
            if hasattr(admin, "sections") and meta.model_name != "member"
        ),
    ]
