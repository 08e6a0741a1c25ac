import pytest

from gateway.arguments import InvalidArguments, prepare
from registry.models import Tool


def tool_of(properties=None, *, required=(), schema=None, **fields):
    if properties is not None:
        schema = {"type": "object", "properties": properties, "required": list(required), **(schema or {})}
    tool = Tool(**{"name": "t", "endpoint": "http://127.0.0.1:9/t", "request_schema": schema, **fields})
    tool.clean_fields()
    return tool


def prepared(tool, arguments, user_id="42"):
    return prepare(tool, arguments, tenant="acme", user_id=user_id)


def refusal(tool, arguments, user_id="42"):
    with pytest.raises(InvalidArguments) as caught:
        prepared(tool, arguments, user_id)
    return caught.value
