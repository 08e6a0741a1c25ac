"""What routing remembers between passes."""

from django.db import models

from reach_core.fields import JSONText


class Lane(models.Model):
    """Pending tasks that routing cannot tell apart. It skips a lane that has nowhere to go without reading them.

    The sum of `pending` is the length of the queue, less the tasks that wait out a backoff.
    """

    id = models.BigIntegerField(primary_key=True, help_text="A hash of what its tasks have in common.")
    tenant = models.ForeignKey(
        "registry.Tenant", on_delete=models.CASCADE, db_constraint=False, db_index=False, related_name="+"
    )
    skills = JSONText()
    priority = models.CharField(max_length=10)
    depth = models.PositiveIntegerField()
    for_agent = models.BigIntegerField(null=True, help_text="A rotation chose this agent while it was full.")
    for_instance = models.BigIntegerField(null=True, help_text="Their sessions are on this instance.")
    pending = models.IntegerField(default=0)
    turn = models.BigIntegerField(default=0, help_text="Higher if it was served more lately.")

    def __str__(self) -> str:
        return f"{self.skills} {self.priority}"


class Rotation(models.Model):
    """Where a route's smooth weighted round robin stands, for one set of agents."""

    id = models.BigIntegerField(primary_key=True, help_text="A hash of the route, its agents and their weights.")
    route = models.ForeignKey("registry.Route", on_delete=models.CASCADE, db_constraint=False, related_name="+")
    credits = JSONText()

    def __str__(self) -> str:
        return str(self.credits)


class Session(models.Model):
    """The instance that a sticky route keeps a session on."""

    id = models.BigIntegerField(primary_key=True, help_text="A hash of the tenant, route and session id.")
    instance = models.ForeignKey("dispatch.Instance", on_delete=models.CASCADE, db_constraint=False, related_name="+")
    used_at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return str(self.id)
