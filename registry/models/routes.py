from django.core.exceptions import ValidationError
from django.db import models

from registry.models.agents import Agent
from registry.models.base import Shareable


class Route(Shareable):
    """How tasks that need a skill are spread over agents. Without one, the least loaded instance gets them."""

    class Strategy(models.TextChoices):
        LEAST_LOADED = "least_loaded"
        ROUND_ROBIN = "round_robin"
        WEIGHTED_ROUND_ROBIN = "weighted_round_robin"
        STICKY = "sticky", "Sticky by session"

    class WhenFull(models.TextChoices):
        QUEUE = "queue", "Queue: wait for the chosen target"
        SPILL = "spill", "Spill: use another target, then a fallback"

    skill = models.CharField(max_length=200, help_text="It applies to tasks that need this skill.")
    strategy = models.CharField(max_length=20, choices=Strategy, default=Strategy.LEAST_LOADED)
    when_full = models.CharField(
        max_length=10,
        choices=WhenFull,
        default=WhenFull.QUEUE,
        help_text="Queueing keeps a weighted split exact and a session in one place.",
    )
    enabled = models.BooleanField(default=True)


class RouteTarget(models.Model):
    """An agent on a route. A route with no targets uses every agent that has the task's skills."""

    route = models.ForeignKey(Route, on_delete=models.CASCADE, related_name="targets")
    agent = models.ForeignKey(Agent, on_delete=models.CASCADE, related_name="+")
    weight = models.PositiveIntegerField(default=1, help_text="Its share under weighted round robin. 0 means none.")
    fallback = models.BooleanField(
        default=False, help_text="Used only when no other target is online or, on a route that spills, free."
    )

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["route", "agent"], name="route_target_once")]

    def __str__(self) -> str:
        return f"{self.route} -> {self.agent}"

    def clean(self) -> None:
        route, agent = getattr(self, "route", None), getattr(self, "agent", None)
        if route is None or agent is None:
            return
        if route.tenant_id and agent.tenant_id not in (None, route.tenant_id):
            raise ValidationError({"agent": f"`{agent}` belongs to another tenant."})
        if route.skill not in agent.skills:
            raise ValidationError({"agent": f"`{agent}` does not have the skill `{route.skill}`."})
