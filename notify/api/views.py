from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import mixins
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import Serializer
from rest_framework.viewsets import ViewSetMixin

from dispatch.rest import TenantView
from notify import actions
from notify.api import serializers as s
from notify.models import CallbackSecret, Delivery, Endpoint
from registry.models import Tenant

_ROTATES = extend_schema(request=s.RotationSerializer, responses=s.SecretSerializer)


def _checked(serializer: type[Serializer], data: Any) -> dict[str, Any]:
    given = serializer(data=data)
    given.is_valid(raise_exception=True)
    return given.validated_data


def _rotated(signer: Endpoint | CallbackSecret, request: Request) -> Response:
    return Response({"secret": actions.rotate_secret(signer, **_checked(s.RotationSerializer, request.data))})


def _replayed(owner: Endpoint | Tenant, request: Request) -> Response:
    return Response({"replayed": actions.replay_since(owner, **_checked(s.ReplaySinceSerializer, request.data))}, 202)


class Endpoints(ViewSetMixin, mixins.ListModelMixin, mixins.RetrieveModelMixin, mixins.DestroyModelMixin, TenantView):
    """The places that your results are sent to."""

    queryset = Endpoint.objects.all()
    serializer_class = s.EndpointSerializer
    lookup_value_regex = "[0-9]{1,18}"

    def filter_queryset(self, queryset: QuerySet[Any]) -> QuerySet[Any]:
        # A change saves the whole row, and must not undo a rotation made meanwhile.
        return queryset.select_for_update() if self.action == "partial_update" else queryset

    @extend_schema(responses={201: s.NewEndpointSerializer})
    def create(self, request: Request) -> Response:
        """Add an endpoint. The reply holds its signing secret, which is not shown again."""
        given = self.get_serializer(data=request.data)
        given.is_valid(raise_exception=True)
        return Response(s.NewEndpointSerializer(given.save(tenant=self.caller.tenant)).data, 201)

    @transaction.atomic
    def partial_update(self, request: Request, pk: str) -> Response:
        """Change an endpoint, or enable or disable it."""
        given = self.get_serializer(self.get_object(), data=request.data, partial=True)
        given.is_valid(raise_exception=True)
        given.save()
        return Response(given.data)

    @extend_schema(request=None, responses={202: s.DeliverySerializer})
    @action(["post"], detail=True)
    def test(self, request: Request, pk: str) -> Response:
        """Send a test message by the same path as any other."""
        return Response(s.DeliverySerializer(actions.send_test(self.get_object())).data, 202)

    @_ROTATES
    @action(["post"], detail=True)
    def rotate(self, request: Request, pk: str) -> Response:
        """Replace the signing secret."""
        return _rotated(self.get_object(), request)

    @extend_schema(request=s.ReplaySinceSerializer, responses={202: s.ReplayedSerializer})
    @action(["post"], detail=True)
    def replay(self, request: Request, pk: str) -> Response:
        """Send again what has not reached this endpoint since a time."""
        return _replayed(self.get_object(), request)


@extend_schema_view(list=extend_schema(parameters=[s.DeliveryFilter]))
class Deliveries(ViewSetMixin, mixins.ListModelMixin, mixins.RetrieveModelMixin, TenantView):
    """Each message to an endpoint, a callback or a chat, and what became of it."""

    queryset = Delivery.objects.defer("data", "destination")
    lookup_value_regex = "[0-9a-fA-F-]{32,36}"

    def get_serializer_class(self) -> type[Serializer]:
        return s.DeliveryDetailSerializer if self.action == "retrieve" else s.DeliverySerializer

    def filter_queryset(self, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(**_checked(s.DeliveryFilter, self.request.query_params))

    @extend_schema(request=None, responses={202: s.DeliverySerializer})
    @action(["post"], detail=True)
    def replay(self, request: Request, pk: str) -> Response:
        """Send it again now, under the same id."""
        return Response(self.get_serializer(actions.replay(self.get_object())).data, 202)

    @extend_schema(
        operation_id="deliveries_replay_since", request=s.ReplaySinceSerializer, responses={202: s.ReplayedSerializer}
    )
    @action(["post"], detail=False, url_path="replay")
    def replay_since(self, request: Request) -> Response:
        """Send again what has not arrived since a time, to every enabled endpoint, callback and chat."""
        return _replayed(self.caller.tenant, request)


class CallbackSecretView(TenantView):
    serializer_class = s.SecretSerializer

    def get(self, request: Request) -> Response:
        """Read the secret that signs what is sent to your tasks' callbacks."""
        return Response({"secret": actions.callback_secret(self.caller.tenant).secret.reveal()})


class CallbackSecretRotation(TenantView):
    @_ROTATES
    def post(self, request: Request) -> Response:
        """Replace the secret that signs callbacks."""
        return _rotated(actions.callback_secret(self.caller.tenant), request)
