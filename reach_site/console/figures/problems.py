"""What needs an operator, worst first."""

from collections.abc import Iterator
from dataclasses import dataclass

from django.db.models import Q, QuerySet
from django.template.defaultfilters import pluralize
from django.urls import reverse
from redis import RedisError

from gateway import breaker
from gateway.models import Call, McpServer
from notify.models import Alert, Endpoint
from reach_site.console.figures.load import AgentLoad
from reach_site.console.templatetags.console import admin_url
from registry.models import Tool
from registry.models.credentials import Grant

_COUNT_UP_TO = 1000


@dataclass
class Problem:
    tone: str
    icon: str
    title: str
    detail: str
    url: str = ""


def find(agents: list[AgentLoad]) -> list[Problem]:
    found = [
        *_alerts(),
        *_breakers(),
        *_offline(agents),
        *_mcp_servers(),
        *_endpoints(),
        *_credentials(),
        *_decisions(),
    ]
    return sorted(found, key=lambda problem: problem.tone != "bad")


def _alerts() -> Iterator[Problem]:
    for alert in Alert.objects.filter(resolved_at=None, kind__in=[Alert.Kind.FAILURES, Alert.Kind.ERROR_RATE]):
        yield Problem(
            "bad", "trending_up", alert.get_kind_display(), alert.summary, "/admin/gateway/call/?status=failed"
        )


def _breakers() -> Iterator[Problem]:
    try:
        opened = {each.tool_id: each for each in breaker.open_breakers()}
    except RedisError:
        yield Problem("bad", "database", "Redis cannot be reached", "Tool calls are refused until it is back.")
        return
    for tool in Tool.objects.filter(pk__in=list(opened)).only("name"):
        why = "It is too slow" if opened[tool.pk].reason == "slow" else "It keeps failing"
        yield Problem(
            "bad", "electric_bolt", f"The breaker of {tool} is open", f"{why}, so calls are refused.", admin_url(tool)
        )


def _offline(agents: list[AgentLoad]) -> Iterator[Problem]:
    for load in agents:
        if load.state == "offline":
            yield Problem(
                "bad", "smart_toy", f"{load.agent} is offline", "No instance sends heartbeats.", admin_url(load.agent)
            )


def _mcp_servers() -> Iterator[Problem]:
    for server in McpServer.objects.filter(state__in=[McpServer.State.DOWN, McpServer.State.CHANGED]).defer("offered"):
        tone, what = ("bad", "is down") if server.state == McpServer.State.DOWN else ("warn", "has changed its tools")
        yield Problem(tone, "dns", f"MCP server {server} {what}", server.problem, admin_url(server))


def _endpoints() -> Iterator[Problem]:
    troubled = Endpoint.objects.filter(Q(enabled=True, failing_since__isnull=False) | ~Q(disabled_reason=""))
    for endpoint in troubled.select_related("tenant")[:100]:
        state = "failing" if endpoint.enabled else "disabled"
        title = f"Endpoint {endpoint} of {endpoint.tenant or 'the operator'} is {state}"
        yield Problem("warn", "webhook", title, endpoint.disabled_reason or endpoint.last_error, admin_url(endpoint))


def _credentials() -> Iterator[Problem]:
    for grant in Grant.objects.filter(tenant=None).exclude(problem="").select_related("credential")[:100]:
        title = f"Credential {grant.credential} needs reconnecting"
        yield Problem("warn", "lock", title, grant.problem, admin_url(grant.credential))


def _decisions() -> Iterator[Problem]:
    url = reverse("approvals")
    if waiting := _how_many(Call.Status.AWAITING_APPROVAL):
        yield Problem(
            "warn", "approval", f"{waiting} awaiting approval", "Nothing is sent until a person decides.", url
        )
    if unknown := _how_many(Call.Status.OUTCOME_UNKNOWN):
        yield Problem(
            "warn", "help", f"{unknown} with an unknown outcome", "Check upstream, then record what happened.", url
        )


def undecided(status: str) -> QuerySet[Call]:
    return Call.objects.filter(status=status, replay_of=None)


def _how_many(status: str) -> str:
    found = len(undecided(status).values_list("pk")[:_COUNT_UP_TO])
    return f"{found:,}{'+' if found == _COUNT_UP_TO else ''} call{pluralize(found)}" if found else ""
