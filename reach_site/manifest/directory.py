"""The rows that a manifest can name, by name."""

from typing import Any

from django.core.exceptions import ValidationError

from reach_core.shapes import did_you_mean
from registry.models import Tenant

Identity = tuple[str | None, str]  # The tenant's name, or None, and the row's own.


class Directory:
    """Loads each model once, so a manifest of any size needs few queries.

    A plain name means the tenant's own row, or else the shared one. Outside any tenant it means the shared one,
    or else the only one of that name. `acme/name` and `/name` say which.
    """

    def __init__(self) -> None:
        self._rows: dict[Any, dict[Identity, Any]] = {}
        self._identities: dict[Any, dict[Any, Identity]] = {}

    def rows(self, model: Any) -> dict[Identity, Any]:
        """A value of None stands for an entry that could not be saved."""
        if model not in self._rows:
            rows = model.objects.order_by("pk")
            if model is not Tenant:
                rows = rows.select_related("tenant")
            self._rows[model] = {(tenant_name(row), row.name): row for row in rows}
        return self._rows[model]

    def find(self, model: Any, name: str, tenant: str | None) -> Any:
        rows = self.rows(model)
        owner, slash, own_name = name.rpartition("/")
        for identity in [(owner or None, own_name)] if slash else [(tenant, name), (None, name)]:
            if identity in rows:
                return rows[identity]
        kind = model._meta.verbose_name
        owners = [owner for owner, known in rows if known == name]
        if owners and tenant:
            raise ValidationError(f"The {kind} `{name}` belongs to the tenant `{owners[0]}`.")
        if len(owners) == 1:
            return rows[owners[0], name]
        if owners:
            raise ValidationError(f"Several tenants' {kind}s are named `{name}`. Write it as `{owners[0]}/{name}`.")
        hint = did_you_mean(name, (known for owner, known in rows if tenant is None or owner in (tenant, None)))
        raise ValidationError(f"There is no {kind} `{name}`.{hint}")

    def name_of(self, model: Any, pk: Any, tenant: str | None) -> str:
        """The shortest name by which `find` gives this row."""
        rows = self.rows(model)
        if model not in self._identities:
            self._identities[model] = {row.pk: identity for identity, row in rows.items()}
        owner, name = self._identities[model][pk]
        plain = owner == tenant or (owner is None and (tenant, name) not in rows)
        return name if plain else f"{owner or ''}/{name}"


def tenant_name(row: Any) -> str | None:
    return row.tenant.name if getattr(row, "tenant_id", None) else None


def scope(row: Any) -> str | None:
    """The tenant in which a row's references are looked up."""
    return row.name if isinstance(row, Tenant) else tenant_name(row)
