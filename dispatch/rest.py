"""The base of every DRF view: it authenticates, and shows only the caller's tenant's rows."""

from typing import Any

from django.db.models import QuerySet
from drf_spectacular.openapi import AutoSchema
from rest_framework.generics import GenericAPIView
from rest_framework.request import Request

from dispatch.callers import TENANT, Caller, authenticate
from reach_core import runtime
from reach_core.hot.description import takes


class _Schema(AutoSchema):
    view: Any

    def get_auth(self) -> list[dict[str, Any]]:
        return [{"token": []}]

    def get_description(self) -> str:  # type: ignore[override]
        return f"{super().get_description()}\n\nTakes {takes(self.view.tokens)}.".strip()


class TenantView(GenericAPIView):
    """Mix in DRF's list, retrieve and other mixins, or `ViewSetMixin`."""

    tokens: tuple[str, ...] = (TENANT,)
    tenant_field = "tenant"
    schema = _Schema()
    caller: Caller

    def perform_authentication(self, request: Request) -> None:
        self.caller = runtime.run(authenticate(request.headers.get("Authorization", ""), self.tokens))

    def get_queryset(self) -> QuerySet[Any]:
        rows = super().get_queryset()
        if getattr(self, "swagger_fake_view", False):
            return rows.none()
        return rows.filter(**{self.tenant_field: self.caller.tenant})
