from typing import Any

from rest_framework import serializers

from notify import actions
from notify.models import Delivery, DeliveryAttempt, Endpoint
from reach_core.rest import StrictSerializer

_LONGEST_OVERLAP = 30 * 86400


class EndpointSerializer(StrictSerializer, serializers.ModelSerializer):
    secret = serializers.CharField(write_only=True, required=False, allow_blank=True, max_length=500)
    events = serializers.ListField(child=serializers.CharField(max_length=200), required=False, max_length=100)

    class Meta:
        model = Endpoint
        fields = (
            *("id", "name", "type", "url", "secret", "stream", "language", "events", "sub_tasks", "enabled"),
            *("disabled_reason", "failing_since", "last_error", "created_at"),
        )
        validators: list[Any] = []  # The model checks that the name is free.

    def create(self, values: dict[str, Any]) -> Endpoint:
        return actions.create_endpoint(**values)

    def update(self, endpoint: Endpoint, values: dict[str, Any]) -> Endpoint:
        for name, value in values.items():
            setattr(endpoint, name, value)
        return actions.save_endpoint(endpoint)


class NewEndpointSerializer(EndpointSerializer):
    secret = serializers.SerializerMethodField(help_text="The signing secret. It is shown only this once.")  # type: ignore[assignment]

    def get_secret(self, endpoint: Endpoint) -> str | None:
        return endpoint.secret.reveal() if endpoint.adapter.signs else None


class DeliverySerializer(serializers.ModelSerializer):
    endpoint_id = serializers.IntegerField(allow_null=True)
    task_id = serializers.UUIDField(allow_null=True)
    next_attempt_at = serializers.DateTimeField(allow_null=True)

    class Meta:
        model = Delivery
        fields: tuple[str, ...] = (
            *("id", "type", "state", "channel", "endpoint_id", "task_id", "attempt_count", "last_error"),
            *("created_at", "next_attempt_at", "finished_at"),
        )


class DeliveryAttemptSerializer(serializers.ModelSerializer):
    class Meta:
        model = DeliveryAttempt
        fields = ("number", "started_at", "duration_ms", "status", "error", "response")


class DeliveryDetailSerializer(DeliverySerializer):
    attempts = DeliveryAttemptSerializer(many=True)

    class Meta(DeliverySerializer.Meta):
        fields = (*DeliverySerializer.Meta.fields, "attempts")


class DeliveryFilter(serializers.Serializer):
    state = serializers.ChoiceField(Delivery.State.choices, required=False)
    endpoint = serializers.IntegerField(required=False, min_value=1, max_value=2**63 - 1)
    task = serializers.UUIDField(required=False)


class RotationSerializer(StrictSerializer):
    overlap_seconds = serializers.IntegerField(
        default=actions.OVERLAP_SECONDS,
        min_value=0,
        max_value=_LONGEST_OVERLAP,
        help_text="For how long messages also carry the old secret's signature.",
    )


class SecretSerializer(serializers.Serializer):
    secret = serializers.CharField()


class ReplaySinceSerializer(StrictSerializer):
    since = serializers.DateTimeField()


class ReplayedSerializer(serializers.Serializer):
    replayed = serializers.IntegerField()
