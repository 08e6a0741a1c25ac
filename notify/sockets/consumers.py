from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from typing import Any
from uuid import UUID

from dispatch import following
from dispatch.intervening import no_such_task
from dispatch.models import Event, Task
from dispatch.rendering import EventView, render_event
from notify import event_types, inboxes
from notify.models import Inbox
from notify.sockets.base import PushingSocket, Seq
from reach_core import db, shapes
from reach_core.batching import shared_commits, shared_reads
from reach_core.errors import STORE_DOWN, Forbidden, ReachError, for_caller
from reach_core.hints import Watch
from reach_core.hot.messages import parse_json

_FOR_END_USERS = ("task.progress", "task.output", *event_types.RESULTS)
_LOOK_EVERY = 15
_read_inbox = shared_reads(inboxes.of).submit
_acknowledge = shared_commits(inboxes.acknowledge).submit


class TaskSocket(PushingSocket):
    """A task's events after a number, up to the final one."""

    task_id: UUID

    async def authorise(self) -> None:
        self.task_id = shapes.convert(self.scope["url_route"]["kwargs"]["task_id"], UUID)
        task = await following.task_of(self.tenant_id, self.task_id)
        if self.permit and not (self.permit.task_id == task.pk or self._is_users_own(task)):
            raise no_such_task(task.pk)

    def _is_users_own(self, task: Task) -> bool:
        return bool(self.permit and task.user_id == self.permit.user_id and task.user_id and not task.parent_id)

    async def frames(self) -> AsyncGenerator[Iterable[Any], None]:
        async with aclosing(following.follow(self.task_id, self.query.after or 0)) as batches:
            async for events in batches:
                yield map(self._shown, events)

    def _shown(self, event: Event) -> EventView:
        view = render_event(event)
        if self.permit and event.type not in _FOR_END_USERS:
            view.data = {}  # Instances' names and routing are not an end user's concern.
        return view


class _Acknowledgement(shapes.Shape):
    ack: Seq


class InboxSocket(PushingSocket):
    """One end user's results: those that are unread or after a number, then each as it comes."""

    user: inboxes.User

    async def authorise(self) -> None:
        if not (self.permit and self.permit.user_id):
            raise Forbidden("This socket takes a socket token that was made for a `user_id`.", code="wrong_token")
        self.user = inboxes.User(self.tenant_id, self.permit.user_id)

    async def frames(self) -> AsyncGenerator[Iterable[Any], None]:
        sent, told_read = self.query.after, None
        with Watch(self.user.topic, every=_LOOK_EVERY) as looks:
            async for _ in looks:
                inbox = await _read_inbox(self.user)
                yield [] if inbox.read_seq == told_read else [_standing(inbox)]
                told_read = inbox.read_seq
                sent = inbox.read_seq if sent is None else min(sent, inbox.last_seq)
                while sent < inbox.last_seq:
                    page = await db.run(inboxes.page, inbox, sent)
                    sent = page[-1].seq if page else inbox.last_seq
                    yield (_result(message.seq, message.task) for message in page)

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        try:
            said = shapes.convert(parse_json(bytes_data or (text_data or "").encode()), _Acknowledgement)
            await _acknowledge((self.user, said.ack))
        except (ReachError, *STORE_DOWN) as error:
            await self.say({"type": "error", "error": for_caller(error).body})


def _standing(inbox: Inbox) -> dict[str, Any]:
    unread = inbox.last_seq - inbox.read_seq
    return {"type": "inbox", "last_seq": inbox.last_seq, "read_seq": inbox.read_seq, "unread": unread}


def _result(seq: int, task: Task) -> dict[str, Any]:
    names = ("id", "state", "result", "error", "progress", "created_at", "finished_at")
    data = {name: getattr(task, name) for name in names} | {"session_id": task.session_id or None}
    return {"seq": seq, "type": f"task.{task.state}", "data": data}
