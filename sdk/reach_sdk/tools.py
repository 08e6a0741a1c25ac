"""Listing and calling tools: with a key outside any task, or with a running task's lease."""

import json
import uuid
from collections.abc import AsyncGenerator, Mapping
from typing import Any
from urllib.parse import quote

from reach_sdk.blocking import Blocking, blocking, blocking_iterator
from reach_sdk.connection import encode
from reach_sdk.errors import APIError, CallFailed, ReachError, WaitTimeout
from reach_sdk.functions import READ_MORE, Functions
from reach_sdk.records import Call, Tool
from reach_sdk.requester import Patience, Requester, id_of

_LONGEST_CALL_S = 1200  # The server ends each call by twice its tool's timeout, which is ten minutes at most.


class ToolOperations(Requester):
    _tool_names: dict[str, str] | None = None

    async def tools(self) -> list[Tool]:
        """Every tool that the caller may use."""
        return [Tool.of(tool) async for tool in self._listed("/tools", {"limit": 1000})]

    async def search(self, query: str, *, limit: int = 10) -> list[Tool]:
        """The tools that best match `query`, best first."""
        reply = await self._request("GET", "/tools", query={"q": query, "limit": limit})
        return [Tool.of(tool) for tool in reply["results"]]

    async def call(
        self,
        tool: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        select: str | None = None,
        background: bool = False,
        session_id: str = "",
        idempotency_key: str | None = None,
        timeout: float | None = None,
        check: bool = True,
    ) -> Call:
        """Call a tool and, unless it is in the `background`, wait out any approval for up to `timeout` seconds.

        With `check`, a call that fails or is refused raises CallFailed.
        """
        body = {
            "arguments": dict(arguments or {}),
            "select": select,
            "background": background,
            "session_id": session_id,
        }
        reply = await self._request(
            "POST",
            f"/tools/{quote(tool, safe='')}/call",
            body,
            # The server ignores a Retry-Key where repeating the call is harmless, which spares reads a commit.
            headers={"Idempotency-Key": idempotency_key} if idempotency_key else {"Retry-Key": uuid.uuid4().hex},
            answer_within=_LONGEST_CALL_S,
        )
        call = self._received({"tool": tool, **reply})
        return call if background and not call.ended else await self.wait_call(call, timeout=timeout, check=check)

    async def wait_call(self, call: Call | str, *, timeout: float | None = None, check: bool = True) -> Call:
        """A background or unapproved call, once it has ended. Raises WaitTimeout and, with `check`, CallFailed."""
        patience = Patience(timeout)
        if not isinstance(call, Call):
            call = Call(str(call), "pending")
        while not call.ended:
            seconds = patience.next_poll()
            call = self._received({"tool": call.tool, **await self._poll(f"/calls/{id_of(call)}", seconds)})
            if not (seconds or call.ended):
                raise WaitTimeout(f"Call {call.id} is still {call.status}.", call.id)
        if check and not call.ok:
            raise CallFailed(call)
        return call

    async def more(self, call: Call | str, *, select: str | None = None, offset: int | None = None) -> Call:
        """More of a trimmed reply, without calling upstream again. By default, the page that follows `call`."""
        if isinstance(call, Call) and select is None:
            select = call.select
            if offset is None and (offset := call.next_offset) is None:
                raise ReachError("No page follows this one. Pass `offset` or `select` to read another part.")
        reply = await self._request("GET", f"/calls/{id_of(call)}/data", query={"select": select, "offset": offset})
        page = self._received({"tool": getattr(call, "tool", ""), **reply, "select": select})
        if not page.ok:
            raise CallFailed(page)
        return page

    async def pages(self, call: Call) -> AsyncGenerator[Any, None]:
        """The reply's data a page at a time, with each record whole and given once."""
        if call.next_offset != 0:  # At 0, the reply is an overview of shortened records, which the pages repeat.
            yield call.data
        while call.next_offset is not None:
            call = await self.more(call)
            yield call.data
        note = call.trimmed or {}
        if note.get("first", 0) + note.get("shown", 0) < note.get("total", 0):
            raise ReachError(f"The server did not keep the rest of call {call.id}'s reply.")

    async def functions(self, query: str | None = None, *, limit: int = 10) -> Functions:
        """The caller's tools, or the best `limit` for `query`, to offer to a model."""
        tools = await (self.search(query, limit=limit) if query else self.tools())
        functions = Functions(tools, self._tool_names)
        self._tool_names = {**(self._tool_names or {}), **{each.name: each.tool for each in functions}}
        return functions

    async def call_function(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> str:
        """Make the call that a model asked for. Returns JSON text for the model, also if the call fails."""
        if self._tool_names is None:
            await self.functions()
        if (tool := (self._tool_names or {}).get(name)) is None:
            return _mistake("unknown_function", f"No function is named `{name}`.")
        try:
            given = json.loads(arguments or "{}") if isinstance(arguments, str) else dict(arguments or {})
            encode(given)
        except (ValueError, RecursionError) as error:
            return _mistake("invalid_arguments", f"The arguments are not valid JSON: {error}.")
        if not isinstance(given, dict):
            return _mistake("invalid_arguments", "The arguments must be a JSON object.")
        try:
            if tool == READ_MORE.name:
                call = await self.more(
                    str(given.get("call_id")), select=given.get("select"), offset=given.get("offset")
                )
            else:
                call = await self.call(tool, given)
        except CallFailed as failure:
            call = failure.call
        except APIError as error:
            if error.status >= 500 or error.status == 401:
                raise
            return _mistake(error.code, error.message)
        return _for_model(call)

    def _received(self, reply: dict[str, Any]) -> Call:
        return Call.of(reply)


def _mistake(status: str, message: str) -> str:
    return encode({"status": status, "error": {"message": message}}).decode()


def _for_model(call: Call) -> str:
    notes = {"error": call.error, "warnings": call.warnings, "trimmed": call.trimmed, "replayed": call.replayed}
    shown = {"status": call.status, **{name: note for name, note in notes.items() if note}}
    if call.trimmed:
        shown["call_id"] = call.id
    if call.ok or call.data is not None:
        shown["data"] = call.data
    return encode(shown).decode()


class BlockingToolOperations(Blocking[Any]):
    tools = blocking(ToolOperations.tools)
    search = blocking(ToolOperations.search)
    call = blocking(ToolOperations.call)
    wait_call = blocking(ToolOperations.wait_call)
    more = blocking(ToolOperations.more)
    pages = blocking_iterator(ToolOperations.pages)
    functions = blocking(ToolOperations.functions)
    call_function = blocking(ToolOperations.call_function)
