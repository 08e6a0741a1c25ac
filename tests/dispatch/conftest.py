from datetime import timedelta

import pytest
from django.utils import timezone

from dispatch import actions, claiming, expiring, leases, presence, reporting, steps
from dispatch.claiming import Claim, ClaimRequest
from dispatch.models import Instance, Pulse, Task
from dispatch.presence import HeartbeatRequest, Visit
from dispatch.submitting import Submission, TaskRequest
from reach_core import shapes
from registry.models import Agent, Route, RouteTarget


class Engine:
    """Dispatch without HTTP, on a clock that moves only when told to."""

    def __init__(self, tenant):
        self.tenant = tenant
        self.now = timezone.now()
        self.stay_up()

    def agent(self, name="worker", skills=("work",), **fields):
        return Agent.objects.create(name=name, skills=list(skills), **fields)

    def route(self, strategy, *targets, fallback=(), name="route", skill="work", **fields):
        route = Route.objects.create(name=name, skill=skill, strategy=strategy, **fields)
        for target in targets:
            agent, weight = target if isinstance(target, tuple) else (target, 1)
            RouteTarget.objects.create(route=route, agent=agent, weight=weight)
        for agent in fallback:
            RouteTarget.objects.create(route=route, agent=agent, fallback=True)
        return route

    def submit_many(self, count, tenant=None, under=None, skills=("work",), **fields):
        request = TaskRequest(skills=list(skills), **fields)
        parent = under and leases.read(under.lease)
        return actions.submit([Submission(tenant or self.tenant, request, parent=parent) for _ in range(count)])

    def submit(self, **fields):
        return self.submit_many(1, **fields)[0]

    def claim(self, agent, instance="one", most=100, connection="", **fields):
        about = shapes.convert({"instance": instance, **fields}, ClaimRequest)
        return steps.run_now(claiming.announce, [Claim(agent, about, most=most, connection=connection)])[0].assignments

    def heartbeat(self, agent, instance="one", **fields):
        about = shapes.convert({"instance": instance, **fields}, HeartbeatRequest)
        return steps.run_now(presence.heartbeat, [Visit(agent, about)])[0]

    def report(self, assignment, message):
        return steps.run_now(reporting.report, [[(leases.read(assignment.lease), message)]])[0][0]

    def complete(self, assignments):
        steps.run_now(reporting.report, [[(leases.read(a.lease), reporting.Complete()) for a in assignments]])

    def stay_up(self):
        forever = timedelta(days=1000)
        Pulse.objects.update_or_create(id=1, defaults={"since": self.now - forever, "until": self.now + forever})

    def wait(self, seconds, alive=()):
        """Let time pass, while the named instances go on sending heartbeats, and sweep."""
        self.now += timedelta(seconds=seconds)
        Instance.objects.filter(name__in=alive).update(seen_at=self.now)
        expiring.expire()
        steps.route_now()


def fresh(task):
    return Task.objects.get(pk=task.id)


def event_types(task):
    return [event.type.removeprefix("task.") for event in fresh(task).events.order_by("seq")]


@pytest.fixture
def engine(tenant, monkeypatch):
    engine = Engine(tenant)
    monkeypatch.setattr(timezone, "now", lambda: engine.now)
    return engine


@pytest.fixture
def agent(tenant):
    return Agent.objects.create(name="worker", skills=["work"])
