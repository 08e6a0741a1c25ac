"""What an A2A client sends, and the errors that it can get. Unknown fields are ignored, as the protocol asks."""

from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec

from reach_core.errors import ReachError
from reach_core.shapes import Label

ENTRY = "a2a"

TASK_NOT_FOUND, NOT_CANCELABLE, UNSUPPORTED, VERSION_NOT_SUPPORTED = -32001, -32002, -32004, -32009

_HeaderText = Annotated[str, msgspec.Meta(max_length=4000, pattern=r"^[ -~]*\Z")]
_Count = Annotated[int, msgspec.Meta(ge=0)]


class RpcError(ReachError):
    status = 400

    def __init__(self, number: int, message: str) -> None:
        super().__init__(message, code="a2a_error")
        self.number = number


class _Params(msgspec.Struct, rename="camel", kw_only=True):
    pass


class Envelope(_Params):
    jsonrpc: Literal["2.0"]
    id: int | str | None
    method: str
    params: Any = None


class Authentication(_Params):
    scheme: Annotated[str, msgspec.Meta(max_length=200, pattern=r"^[!-~]*\Z")] = ""
    credentials: _HeaderText = ""


class PushConfigParams(_Params):
    url: Annotated[str, msgspec.Meta(max_length=2000)]
    id: Label = ""
    task_id: str = ""
    token: _HeaderText = ""
    authentication: Authentication | None = None


class Message(_Params):
    message_id: Annotated[str, msgspec.Meta(min_length=1, max_length=255)]
    parts: Annotated[list[dict[str, Any]], msgspec.Meta(min_length=1)]
    context_id: Label | None = None
    task_id: str | None = None
    metadata: dict[str, Any] | None = None


class Configuration(_Params):
    task_push_notification_config: PushConfigParams | None = None
    history_length: _Count | None = None
    return_immediately: bool = False


class SendParams(_Params):
    message: Message
    configuration: Configuration | None = None
    metadata: dict[str, Any] | None = None


class TaskParams(_Params):
    id: str
    history_length: _Count | None = None


class ListParams(_Params):
    context_id: Label = ""
    status: str = ""
    page_size: Annotated[int, msgspec.Meta(ge=1, le=100)] = 50
    page_token: str = ""
    history_length: _Count | None = None
    status_timestamp_after: Annotated[datetime, msgspec.Meta(tz=True)] | None = None
    include_artifacts: bool = False


class PushListParams(_Params):
    task_id: str


class PushNameParams(PushListParams):
    id: Label


class NoParams(_Params):
    pass
