from registry.models.agents import Agent
from registry.models.audit import Change
from registry.models.credentials import Credential, Grant
from registry.models.keys import Key
from registry.models.members import Invitation, Member
from registry.models.revisions import Revision
from registry.models.routes import Route, RouteTarget
from registry.models.tenants import Tenant
from registry.models.tools import Tool, ToolLimit

__all__ = [
    "Agent",
    "Change",
    "Credential",
    "Grant",
    "Invitation",
    "Key",
    "Member",
    "Revision",
    "Route",
    "RouteTarget",
    "Tenant",
    "Tool",
    "ToolLimit",
]
