"""Push notifications. They are deliveries like any other: committed with the result, retried and replayable."""

from typing import Any
from urllib.parse import urlsplit
from uuid import UUID, uuid5

from django.core.exceptions import ValidationError
from django.db import transaction
from django.dispatch import receiver

from dispatch.models import Event, Task
from dispatch.signals import events_recorded
from gateway.credentials.redaction import Redactor
from notify import adapters, outbox
from notify.adapters import base, posting
from notify.models import Delivery, PushConfig
from reach_core import db, jsonio
from reach_core.errors import InvalidRequest
from reach_site.a2a import rendering, wire
from registry.models.base import validate_http_url

MAX_PER_TASK = 10


@base.register
class Push(base.ReplyAdapter):
    name = "a2a"

    def place(self, to: dict[str, Any]) -> str:
        return base.place_of(to["url"])

    async def send(self, message: base.Message, to: dict[str, Any]) -> base.Outcome:
        config = await db.run(PushConfig.objects.select_related("task").filter(pk=to["config"]).first)
        if config is None:
            return base.Outcome("The client has deleted this push configuration.", permanent=True)
        headers = {"Content-Type": "application/a2a+json"}
        if config.token:
            headers["X-A2A-Notification-Token"] = config.token.reveal()
        if config.credentials:
            headers["Authorization"] = f"{config.scheme or 'Bearer'} {config.credentials.reveal()}"
        body = jsonio.dumps({"task": rendering.task(config.task)})
        reply = await posting.post(config.url.reveal(), body, headers, guarded=True)
        redact = Redactor([config.token.reveal(), config.credentials.reveal(), urlsplit(config.url.reveal()).query])
        reply.body = redact(reply.body)
        return posting.judged(reply)


def check(given: wire.PushConfigParams) -> None:
    try:
        validate_http_url(given.url)
        base.validate_address(given.url)
    except ValidationError as error:
        raise InvalidRequest(f"The push notification URL is refused. {error.messages[0]}") from None


@transaction.atomic
def save(task_id: UUID, given: wire.PushConfigParams) -> PushConfig:
    """A configuration without an id is named after its URL, so that sending it again makes no second one."""
    # Under this lock, either the task's end finds the configuration or the configuration finds the task ended.
    task = Task.objects.select_for_update(no_key=True).only("state", "tenant", "last_seq").get(pk=task_id)
    authentication = given.authentication or wire.Authentication()
    config, created = task.push_configs.update_or_create(
        name=given.id or str(uuid5(task_id, given.url)),
        defaults={
            "url": given.url,
            "token": given.token,
            "scheme": authentication.scheme,
            "credentials": authentication.credentials,
        },
    )
    if task.push_configs.count() > MAX_PER_TASK:
        raise InvalidRequest(f"A task can have {MAX_PER_TASK} push configurations.")
    if created and task.ended:
        outbox.add([_delivery(config, task)])
    return config


def render(config: PushConfig) -> dict[str, Any]:
    """The token and the credentials are written, never read."""
    authentication = {"authentication": {"scheme": config.scheme}} if config.scheme else {}
    return {"id": config.name, "taskId": config.task_id, "url": config.url.reveal(), **authentication}


@receiver(events_recorded)
def _announce_ends(events: list[Event], **unused: Any) -> None:
    ended = {e.task_id: e.task for e in events if e.type in Event.FINAL and e.task.entry == wire.ENTRY}
    if ended:
        outbox.add([_delivery(config, ended[config.task_id]) for config in PushConfig.objects.filter(task__in=ended)])


def _delivery(config: PushConfig, task: Task) -> Delivery:
    adapter = adapters.for_reply(Push.name)
    assert adapter is not None
    to = {"config": config.pk, "url": base.without_query(config.url.reveal())}
    return outbox.to_destination(
        adapter, task.tenant_id, to, task_id=task.pk, type=f"task.{task.state}", seq=task.last_seq
    )
