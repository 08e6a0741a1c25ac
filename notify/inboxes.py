"""Each end user's results, numbered, and unread until the user acknowledges them."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db import connection
from django.db.models import BigIntegerField
from django.db.models.functions import Least

from dispatch.models import Event, Task
from notify import event_types
from notify.models import Inbox, InboxMessage
from reach_core import hints, rows

PAGE = 100
_TABLE = Inbox._meta.db_table
_USERS_PER_STATEMENT = 500


@dataclass(frozen=True, slots=True, order=True)
class User:
    tenant_id: int
    id: str

    @property
    def topic(self) -> str:
        return f"inbox:{self.tenant_id}:{self.id}"


def add_results(events: Sequence[Event]) -> None:
    ended: dict[User, list[Task]] = {}
    for event in events:
        if event.type in event_types.RESULTS and event.task.user_id and not event.task.parent_id:
            ended.setdefault(User(event.task.tenant_id, event.task.user_id), []).append(event.task)
    users = sorted(ended)  # The order in which their rows are locked.
    for start in range(0, len(users), _USERS_PER_STATEMENT):
        _append({user: ended[user] for user in users[start : start + _USERS_PER_STATEMENT]})
    hints.send(user.topic for user in users)


def _append(ended: dict[User, list[Task]]) -> None:
    # The inbox's row stays locked until the commit, so numbers become visible in order and with no gaps.
    with connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO {_TABLE} (tenant_id, user_id, last_seq, read_seq) "
            f"VALUES {', '.join(['(%s, %s, %s, 0)'] * len(ended))} "
            f"ON CONFLICT (tenant_id, user_id) DO UPDATE SET last_seq = {_TABLE}.last_seq + excluded.last_seq "
            "RETURNING id, tenant_id, user_id, last_seq",
            [value for user, tasks in ended.items() for value in (user.tenant_id, user.id, len(tasks))],
        )
        inboxes = cursor.fetchall()
    messages = []
    for pk, tenant_id, user_id, last_seq in inboxes:
        tasks = ended[User(tenant_id, user_id)]
        numbered = enumerate(tasks, last_seq - len(tasks) + 1)
        messages += [InboxMessage(inbox_id=pk, seq=seq, task_id=task.pk) for seq, task in numbered]
    rows.insert(messages)


def of(users: list[User]) -> list[Inbox]:
    """One that has never had a message is empty and unsaved."""
    stored = Inbox.objects.filter(
        tenant__in={user.tenant_id for user in users}, user_id__in={user.id for user in users}
    )
    found = {User(inbox.tenant_id, inbox.user_id): inbox for inbox in stored}
    return [found.get(user) or Inbox(tenant_id=user.tenant_id, user_id=user.id) for user in users]


def page(inbox: Inbox, after: int) -> list[InboxMessage]:
    messages = InboxMessage.objects.filter(inbox=inbox.pk or 0, seq__gt=after).order_by("seq")
    return list(messages.select_related("task").defer("task__input", "task__checkpoint")[:PAGE])


def acknowledge(read: list[tuple[User, int]]) -> list[None]:
    """For each user, mark everything up to that number as read."""
    for user, seq in dict(sorted(read)).items():
        unread = Inbox.objects.filter(tenant=user.tenant_id, user_id=user.id, read_seq__lt=seq)
        if unread.update(read_seq=Least("last_seq", seq, output_field=BigIntegerField())):
            hints.send([user.topic])
    return [None] * len(read)
