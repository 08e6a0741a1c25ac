from django.db import models


class Revision(models.Model):
    """Changes whenever a row of `model` does, which is how other processes learn that their cache is old."""

    model = models.CharField(max_length=100, primary_key=True)
    value = models.UUIDField()

    def __str__(self) -> str:
        return self.model
