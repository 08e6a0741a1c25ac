"""Tasks and events written as dispatch writes them, without the agents that would cause them."""

import secrets

from django.db import connection, transaction
from django.utils import timezone

from dispatch.models import Event, Task
from dispatch.signals import events_recorded
from notify import actions
from notify.models import Delivery
from reach_core import rows
from tests.support.waiting import eventually


def endpoint(tenant, url, name="results", **fields):
    return actions.create_endpoint(tenant, name=name, url=url, **fields)


def running_task(tenant, **fields):
    return Task.objects.create(tenant=tenant, state="running", trace_id=secrets.token_hex(16), **fields)


@transaction.atomic
def happen(task, type, data=None, **changes):
    task.last_seq += 1
    if type in Event.FINAL:
        changes |= {"state": type.removeprefix("task."), "finished_at": timezone.now()}
    for name, value in changes.items():
        setattr(task, name, value)
    task.save()
    event = Event.objects.create(task=task, seq=task.last_seq, type=type, data=data)
    events_recorded.send(Event, events=[event])
    return task


def ended_task(tenant, type="task.succeeded", **fields):
    return happen(running_task(tenant, **{"result": "done", **fields}), type)


@transaction.atomic
def ended_tasks(tenant, count, **fields):
    fields |= {"state": "succeeded", "finished_at": timezone.now(), "trace_id": "1" * 32, "last_seq": 1}
    tasks = [Task(tenant=tenant, result=number, **fields) for number in range(count)]
    rows.insert(tasks)
    events_recorded.send(Event, events=[Event(task=task, seq=1, type="task.succeeded") for task in tasks])
    return tasks


def settled(count=1, seconds=20):
    """Every delivery, oldest first, once there are so many and none is unfinished."""
    deliveries = Delivery.objects.order_by("pk")
    eventually(lambda: deliveries.count() >= count and not deliveries.filter(finished_at=None).exists(), seconds)
    return list(deliveries)


def everything_stored():
    with connection.cursor() as cursor:
        tables = connection.introspection.table_names()
        return str([cursor.execute(f'SELECT * FROM "{table}"').fetchall() for table in tables])


def claimed(api, agent):
    """The next task, and a client that holds its lease."""
    [task] = api(agent).post("/api/v1/agent/claim", json={"instance": "one", "max": 1, "wait": 20}).json()["tasks"]
    return task, api(task["lease"])
