from django.db import models


class Inbox(models.Model):
    """One end user's results, numbered from 1. Those after `read_seq` are unread."""

    tenant = models.ForeignKey("registry.Tenant", on_delete=models.CASCADE, db_index=False)
    user_id = models.CharField(max_length=200)
    last_seq = models.PositiveBigIntegerField(default=0)
    read_seq = models.PositiveBigIntegerField(default=0)

    class Meta:
        verbose_name_plural = "inboxes"
        constraints = [models.UniqueConstraint(fields=["tenant", "user_id"], name="inbox_per_user")]

    def __str__(self) -> str:
        return self.user_id


class InboxMessage(models.Model):
    pk = models.CompositePrimaryKey("inbox", "seq")
    inbox = models.ForeignKey(Inbox, on_delete=models.CASCADE, related_name="messages", db_index=False)
    seq = models.PositiveBigIntegerField()
    task = models.ForeignKey("dispatch.Task", on_delete=models.CASCADE, related_name="inbox_messages")

    def __str__(self) -> str:
        return f"{self.inbox_id} #{self.seq}"
