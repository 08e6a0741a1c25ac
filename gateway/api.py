"""Call history, for tenants and agents."""

from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dispatch.callers import AGENT, LEASE, TENANT
from dispatch.rest import TenantView
from gateway import history
from gateway.models import Call
from reach_core import runtime


class CallRecordSerializer(serializers.ModelSerializer):
    tool = serializers.CharField(source="tool_name")
    agent = serializers.CharField(source="agent_name", allow_blank=True)
    task = serializers.UUIDField(source="task_id", allow_null=True)
    replay_of = serializers.UUIDField(source="replay_of_id", allow_null=True)
    arguments = serializers.JSONField(allow_null=True)
    repairs = serializers.JSONField()
    error = serializers.JSONField(allow_null=True)
    summary = serializers.CharField(allow_blank=True)

    class Meta:
        model = Call
        fields = [
            *("id", "tool", "agent", "task", "attempt", "session_id", "trace_id", "arguments", "repairs", "status"),
            *("error", "summary", "duration_ms", "tries", "tokens_before", "tokens", "replay_of", "created_at"),
        ]


class CallFilter(serializers.Serializer):
    session_id = serializers.CharField(required=False)
    trace_id = serializers.CharField(required=False)
    task = serializers.UUIDField(required=False)
    tool = serializers.CharField(required=False, source="tool_name")
    status = serializers.ChoiceField(Call.Status.values, required=False)


class CallList(mixins.ListModelMixin, TenantView):
    tokens = (TENANT, AGENT, LEASE)
    queryset = Call.objects.defer("data", "prepared")
    serializer_class = CallRecordSerializer

    def filter_queryset(self, queryset: QuerySet[Any]) -> QuerySet[Any]:
        wanted = CallFilter(data=self.request.query_params)
        wanted.is_valid(raise_exception=True)
        return queryset.filter(history.visible_to(self.caller), **wanted.validated_data)

    @extend_schema(operation_id="list_calls", summary="List calls, newest first", parameters=[CallFilter])
    def get(self, request: Request) -> Response:
        runtime.run(history.flush())
        return self.list(request)
