"""Which models a manifest holds. An entry's keys are its model's editable fields."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from notify.models import Bot, Endpoint
from reach_core.fields import SecretField
from registry.models import Agent, Credential, Route, RouteTarget, Tenant, Tool, ToolLimit

# Operators flip these in the admin during an incident, and a routine apply must not flip them back.
SWITCHES = ("enabled", "state")


@dataclass(eq=False)
class Section:
    key: str
    model: Any
    # The key that tells one entry from its siblings, together with the tenant.
    identity: str = "name"
    # Fields that are written inside a mapping of their own.
    groups: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # Plain fields that can hold a secret, and so may be given as `NAME_env` too.
    sensitive: tuple[str, ...] = ()
    # Rows of other models that are listed inside an entry. Their `parent` field points at the entry's row.
    lists: tuple["Section", ...] = ()
    parent: str = ""
    # Worth it where there can be thousands, and possible where `save` adds nothing.
    bulk: bool = False

    @cached_property
    def fields(self) -> dict[str, Any]:
        fields = [f for f in self.model._meta.concrete_fields if f.editable and not f.primary_key]
        fields.sort(key=lambda f: (f.name != self.identity, f.name != "tenant"))
        return {f.name: f for f in fields if f.name != self.parent}

    @cached_property
    def secrets(self) -> set[str]:
        return {name for name, f in self.fields.items() if isinstance(f, SecretField)}

    @cached_property
    def references(self) -> list[str]:
        return [name for name, f in self.fields.items() if f.is_relation]

    @cached_property
    def group_of(self) -> dict[str, str]:
        return {name: group for group, names in self.groups.items() for name in names}

    @cached_property
    def keys(self) -> set[str]:
        own = {self.path(name) for name in self.fields if name not in self.group_of}
        return {*own, *(f"{name}_env" for name in self.sensitive), *self.groups, *(inner.key for inner in self.lists)}

    def path(self, name: str) -> str:
        """How a field is written in an entry."""
        if name in self.group_of:
            return f"{self.group_of[name]}.{name}"
        return f"{name}_env" if name in self.secrets else name


# Each refers only to those before it. Inner lists may refer to any.
SECTIONS = (
    Section(
        "tenants",
        Tenant,
        groups={"quota": Tenant.QUOTA_FIELDS},
        lists=(Section("tool_limits", ToolLimit, identity="tool", parent="tenant"),),
    ),
    Section("credentials", Credential),
    Section("tools", Tool, bulk=True),
    Section("agents", Agent),
    Section("routes", Route, lists=(Section("targets", RouteTarget, identity="agent", parent="route"),)),
    Section("endpoints", Endpoint, sensitive=("url",)),
    Section("bots", Bot),
)
