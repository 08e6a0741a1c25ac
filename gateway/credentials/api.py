"""A tenant writes and lists its credentials. No route reads a secret."""

from django.http import Http404
from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dispatch.rest import TenantView
from gateway.credentials import actions, connecting
from reach_core.rest import StrictSerializer
from registry.models import Credential


class CredentialSerializer(StrictSerializer, serializers.ModelSerializer):
    secret = serializers.CharField(
        write_only=True, required=False, allow_blank=True, max_length=16_000, trim_whitespace=False
    )
    refresh_token = serializers.CharField(write_only=True, required=False, allow_blank=True, max_length=16_000)
    oauth_params = serializers.DictField(child=serializers.CharField(max_length=2000), required=False)
    state = serializers.SerializerMethodField(help_text="ready, incomplete, not_connected or needs_reconnecting.")
    problem = serializers.SerializerMethodField()

    class Meta:
        model = Credential
        fields = ("name", *actions.WRITABLE, "state", "problem", "created_at")
        read_only_fields = ("name",)

    def get_state(self, credential: Credential) -> str:
        return self._status(credential).state

    def get_problem(self, credential: Credential) -> str:
        return self._status(credential).problem

    def _status(self, credential: Credential) -> actions.Status:
        return actions.status(credential, self.context["view"].caller.tenant.pk)


class _CredentialView(TenantView):
    queryset = Credential.objects.all()
    serializer_class = CredentialSerializer


class CredentialList(_CredentialView):
    @extend_schema(operation_id="list_credentials", responses=CredentialSerializer(many=True))
    def get(self, request: Request) -> Response:
        """List your credentials and their state, without secrets."""
        page = self.paginate_queryset(actions.visible_to(self.caller.tenant))
        return self.get_paginated_response(self.get_serializer(page, many=True).data)


class CredentialDetail(_CredentialView):
    def _find(self, name: str) -> Credential:
        if name.isprintable() and (found := actions.visible_to(self.caller.tenant).filter(name=name).first()):
            return found
        raise Http404

    @extend_schema(operation_id="get_credential")
    def get(self, request: Request, name: str) -> Response:
        """Read a credential's settings and state, without secrets."""
        return Response(self.get_serializer(self._find(name)).data)

    @extend_schema(operation_id="put_credential", responses={200: CredentialSerializer, 201: CredentialSerializer})
    def put(self, request: Request, name: str) -> Response:
        """Create a credential, or replace it as a whole, secrets included."""
        given = self.get_serializer(data=request.data)
        given.is_valid(raise_exception=True)
        credential, created = actions.replace_own(self.caller.tenant, name, given.validated_data)
        return Response(self.get_serializer(credential).data, status=201 if created else 200)

    @extend_schema(operation_id="delete_credential")
    def delete(self, request: Request, name: str) -> Response:
        """Delete a credential, or disconnect your account from the operator's application."""
        credential = self._find(name)
        if credential.tenant_id:
            credential.delete()
        else:
            connecting.disconnect(credential, self.caller.tenant.pk)
        return Response(status=204)


urlpatterns = [
    path("credentials", CredentialList.as_view()),
    path("credentials/<str:name>", CredentialDetail.as_view()),
]
