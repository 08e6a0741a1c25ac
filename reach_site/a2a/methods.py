"""A2A's methods, on the one dispatcher. They see only the tasks that came in by A2A."""

import contextlib
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any
from uuid import NAMESPACE_URL, UUID, uuid5

from dispatch import actions, following
from dispatch.models import Task
from dispatch.submitting import Submission, TaskRequest
from notify.models import PushConfig
from reach_core import db, shapes, tracing
from reach_core.errors import InvalidRequest, NotFound
from reach_core.hot import Request
from reach_site.a2a import cards, listing, parts, push, rendering, wire
from reach_site.a2a.parts import Json
from reach_site.a2a.wire import RpcError
from registry.models import Tenant

Stream = AsyncGenerator[list[Json], None]

_LONGEST_WAIT_S = 3600
_TASK_OPTIONS = ("skills", "priority", "user_id", "deadline_s", "max_attempts", "token_budget")


@dataclass(slots=True)
class Visit:
    request: Request
    tenant: Tenant
    skill: str  # From the URL, if it names one.


async def _send(visit: Visit, params: wire.SendParams) -> Json:
    options = params.configuration or wire.Configuration()
    task = await _submit(visit, params)
    task = await following.ended_within(task, 0 if options.return_immediately else _LONGEST_WAIT_S)
    return {"task": rendering.task(task, options.history_length)}


async def _send_streaming(visit: Visit, params: wire.SendParams) -> Stream:
    return _stream(await _submit(visit, params))


async def _submit(visit: Visit, params: wire.SendParams) -> Task:
    message = params.message
    if message.task_id:
        await _task(visit, message.task_id)
        raise RpcError(wire.UNSUPPORTED, "A task takes one message. Send the next with its contextId and no taskId.")
    if not all(part.keys() & {"text", "data", "raw", "url"} for part in message.parts):
        raise InvalidRequest("Each part needs one of text, data, raw and url.")
    pushed_to = params.configuration and params.configuration.task_push_notification_config
    if pushed_to:
        push.check(pushed_to)
    metadata = parts.to_value([{"data": (params.metadata or {}) | (message.metadata or {})}])
    given = {name: metadata[name] for name in _TASK_OPTIONS if name in metadata}
    skills = given.get("skills", metadata.get("skill", []))
    given["skills"] = [visit.skill] if visit.skill else [skills] if isinstance(skills, str) else skills
    request = shapes.convert(given, TaskRequest)
    if not request.skills:
        await db.run(_check_one_kind_of_agent, visit.tenant)
    request.input = parts.to_value(message.parts)
    # A message that is sent again must come out as the same task.
    request.session_id = message.context_id or str(uuid5(NAMESPACE_URL, ascii((visit.tenant.pk, message.message_id))))
    trace_id = tracing.trace_id_from(visit.request.header(b"traceparent"))
    key = f"a2a\0{message.message_id}"
    task = await actions.submit_one(Submission(visit.tenant, request, wire.ENTRY, None, key, trace_id))
    if pushed_to:
        await db.run(push.save, task.id, pushed_to)
    return task


def _check_one_kind_of_agent(tenant: Tenant) -> None:
    """A2A has no field for a skill, so a client that names none has not chosen to take any agent."""
    if len({frozenset(agent.skills) for agent in cards.agents(tenant)}) > 1:
        known = ", ".join(list(cards.skills_of(tenant))[:50])
        raise InvalidRequest(f"Name a skill in metadata.skills, or use the URL /a2a/SKILL. The skills are: {known}.")


async def _stream(task: Task) -> Stream:
    updates = rendering.Updates(task)
    yield [{"task": rendering.task(task)}]
    if not task.ended:
        async with contextlib.aclosing(following.follow(task.id)) as batches:
            async for events in batches:
                yield [update for event in events for update in updates.of(event)]


async def _task(visit: Visit, task_id: str) -> Task:
    with contextlib.suppress(ValueError, NotFound):
        if (task := await following.task_of(visit.tenant.pk, UUID(task_id))).entry == wire.ENTRY:
            return task
    raise RpcError(wire.TASK_NOT_FOUND, f"There is no task `{task_id[:100]}`.")


async def _get(visit: Visit, params: wire.TaskParams) -> Json:
    return rendering.task(await _task(visit, params.id), params.history_length)


async def _list(visit: Visit, params: wire.ListParams) -> Json:
    return await db.run(listing.page, visit.tenant.pk, params)


async def _cancel(visit: Visit, params: wire.TaskParams) -> Json:
    task = await actions.cancel_one((await _task(visit, params.id)).id, visit.tenant.pk)
    if task.state != Task.State.CANCELLED:
        raise RpcError(wire.NOT_CANCELABLE, f"The task has already {task.state}.")
    return rendering.task(task)


async def _subscribe(visit: Visit, params: wire.TaskParams) -> Stream:
    if (task := await _task(visit, params.id)).ended:
        raise RpcError(wire.UNSUPPORTED, "The task has ended. Read it with GetTask.")
    return _stream(task)


async def _create_push(visit: Visit, params: wire.PushConfigParams) -> Json:
    task = await _task(visit, params.task_id)
    push.check(params)
    return push.render(await db.run(push.save, task.id, params))


async def _list_pushes(visit: Visit, params: wire.PushListParams) -> Json:
    configs = PushConfig.objects.filter(task=await _task(visit, params.task_id)).order_by("pk")
    return {"configs": await db.run(lambda: list(map(push.render, configs))), "nextPageToken": ""}


async def _get_push(visit: Visit, params: wire.PushNameParams) -> Json:
    for config in (await _list_pushes(visit, params))["configs"]:
        if config["id"] == params.id:
            return config
    raise RpcError(wire.TASK_NOT_FOUND, f"The task has no push configuration `{params.id}`.")


async def _delete_push(visit: Visit, params: wire.PushNameParams) -> Json:
    await db.run(PushConfig.objects.filter(task=await _task(visit, params.task_id), name=params.id).delete)
    return {}


async def _extended_card(visit: Visit, params: wire.NoParams) -> Json:
    return cards.card(visit.request, visit.skill, await db.run(cards.skills_of, visit.tenant))


METHODS: dict[str, tuple[type, Callable[[Visit, Any], Awaitable[Json | Stream]]]] = {
    "SendMessage": (wire.SendParams, _send),
    "SendStreamingMessage": (wire.SendParams, _send_streaming),
    "GetTask": (wire.TaskParams, _get),
    "ListTasks": (wire.ListParams, _list),
    "CancelTask": (wire.TaskParams, _cancel),
    "SubscribeToTask": (wire.TaskParams, _subscribe),
    "CreateTaskPushNotificationConfig": (wire.PushConfigParams, _create_push),
    "GetTaskPushNotificationConfig": (wire.PushNameParams, _get_push),
    "ListTaskPushNotificationConfigs": (wire.PushListParams, _list_pushes),
    "DeleteTaskPushNotificationConfig": (wire.PushNameParams, _delete_push),
    "GetExtendedAgentCard": (wire.NoParams, _extended_card),
}
