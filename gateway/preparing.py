"""From a caller's arguments to the request, without holding up the event loop."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from gateway import arguments, requests
from reach_core import jsonio, outbound
from registry.models import Tool

_INLINE_BYTES = 16_000
# Large arguments take turns, and everyday repairs do not queue behind them.
_large = ThreadPoolExecutor(max_workers=1, thread_name_prefix="reach-large-arguments")
_small = ThreadPoolExecutor(max_workers=4, thread_name_prefix="reach-arguments")

Ready = tuple[arguments.Prepared, outbound.Request | None]


async def prepare(tool: Tool, given: Any, *, tenant: str, user_id: str) -> Ready:
    """The request is None for an MCP tool. Raises InvalidArguments."""
    small = len(jsonio.dumps(given)) <= _INLINE_BYTES
    if small and (valid := arguments.as_given(tool, given, tenant=tenant, user_id=user_id)):
        return _with_request(tool, valid)
    return await asyncio.get_running_loop().run_in_executor(
        _small if small else _large,
        lambda: _with_request(tool, arguments.prepare(tool, given, tenant=tenant, user_id=user_id)),
    )


def _with_request(tool: Tool, prepared: arguments.Prepared) -> Ready:
    try:
        return prepared, requests.build(tool, prepared.arguments) if tool.kind == Tool.Kind.HTTP else None
    except arguments.InvalidArguments as error:
        error.repairs = prepared.repairs
        raise
