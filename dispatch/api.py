from typing import Annotated, Any, Literal
from uuid import UUID

import msgspec
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from dispatch.callers import LEASE, TENANT
from dispatch.models import Task
from dispatch.rendering import State, render_task
from dispatch.rest import TenantView
from reach_core import shapes
from reach_core.shapes import Label, Shape

_TASK_PAGE = {
    "type": "object",
    "required": ["results", "next"],
    "properties": {
        "results": {"type": "array", "items": {"$ref": "#/components/schemas/TaskView"}},
        "next": {"type": ["string", "null"], "format": "uri"},
    },
}


class _Filters(Shape):
    state: State | Literal[""] = ""
    session_id: Label = ""
    user_id: Label = ""
    trace_id: Label = ""
    parent_id: UUID | None = None
    cursor: str = ""
    limit: Annotated[int, msgspec.Meta(ge=1)] = 1


_TEXT_FILTERS = ("session_id", "user_id", "trace_id")


class TaskList(TenantView):
    queryset = Task.objects.defer("checkpoint")
    tokens = (TENANT, LEASE)

    @extend_schema(
        operation_id="list_tasks",
        summary="List tasks, newest first",
        description="Takes a tenant key, or a lease, which sees only its task's sub-tasks.",
        parameters=[
            OpenApiParameter("state", enum=Task.State.values),
            *(OpenApiParameter(name) for name in (*_TEXT_FILTERS, "cursor")),
            OpenApiParameter("parent_id", UUID),
            OpenApiParameter("limit", {"type": "integer", "minimum": 1}),
        ],
        responses={200: _TASK_PAGE},
    )
    def get(self, request: Request) -> Response:
        given = shapes.convert(request.query_params.dict(), _Filters, strict=False)
        filters: dict[str, Any] = {name: getattr(given, name) for name in ("state", "parent_id", *_TEXT_FILTERS)}
        # SQLite uses a partial index only if the query repeats its condition.
        indexed = {f"{name}__gt": "" for name in ("session_id", "user_id") if filters[name]}
        tasks = self.get_queryset().filter(**{name: value for name, value in filters.items() if value}, **indexed)
        if self.caller.lease:
            tasks = tasks.filter(parent_id=self.caller.lease.task_id)
        return self.get_paginated_response([render_task(task) for task in self.paginate_queryset(tasks) or ()])
