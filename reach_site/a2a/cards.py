"""The agent card. Only a tenant's key reveals which skills there are."""

from typing import Any
from urllib.parse import quote

from django.conf import settings

from dispatch.routing.plans import agents_of
from reach_core.hot import Request
from registry.models import Agent, Tenant

_MODES = ["text/plain", "application/json"]
_ABOUT = "Takes a task to an agent that has the skill for it, and returns the result."


def card(request: Request, skill: str = "", known: dict[str, str] | None = None) -> dict[str, Any]:
    """`skill` is the one in the URL, and `known` maps the caller's skills to their descriptions."""
    if skill:
        skills = {skill: (known or {}).get(skill, _ABOUT)}
    else:
        skills = known or {"dispatch": f"{_ABOUT} The extended card lists the skills: name one in metadata.skills."}
    url = f"{_origin(request)}/a2a" + (f"/{quote(skill, safe='')}" if skill else "")
    return {
        "name": f"Agent-Reach: {skill}" if skill else "Agent-Reach",
        "description": skills[skill] if skill else _ABOUT,
        "version": "1",
        "supportedInterfaces": [{"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}],
        "capabilities": {"streaming": True, "pushNotifications": True, "extendedAgentCard": True},
        "securitySchemes": {"key": {"httpAuthSecurityScheme": {"scheme": "Bearer", "description": "A tenant key."}}},
        "securityRequirements": [{"schemes": {"key": {"list": []}}}],
        "defaultInputModes": _MODES,
        "defaultOutputModes": _MODES,
        "skills": [{"id": name, "name": name, "description": about, "tags": [name]} for name, about in skills.items()],
    }


def agents(tenant: Tenant) -> list[Agent]:
    return [agent for agent in agents_of(tenant.pk) if agent.state != Agent.State.DISABLED]


def skills_of(tenant: Tenant) -> dict[str, str]:
    described = sorted(agents(tenant), key=lambda agent: bool(agent.description))
    return dict(sorted({skill: agent.description or skill for agent in described for skill in agent.skills}.items()))


def _origin(request: Request) -> str:
    # Until the operator gives a public URL, the address that the client used is the one known to work.
    if settings.REACH_PUBLIC_URL.startswith("http://127.0.0.1"):
        return request.origin or settings.REACH_PUBLIC_URL
    return settings.REACH_PUBLIC_URL
