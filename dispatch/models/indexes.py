from typing import Any

from django.db import models


class OnlyByFirstField(models.Index):
    """An index that PostgreSQL uses only for queries that name its first field, which is always set.

    On a small table PostgreSQL may scan all of any index that holds the id, and a prepared plan would go on doing so
    as the table grows. SQLite never does that, and would not use the index at all with the condition.
    """

    def create_sql(self, model: Any, schema_editor: Any, using: str = "", **kwargs: Any) -> Any:
        named = models.Q(**{f"{self.fields[0]}__isnull": False})
        condition = None if schema_editor.connection.vendor == "sqlite" else named
        index = models.Index(fields=self.fields, name=self.name, condition=condition)
        return index.create_sql(model, schema_editor, using, **kwargs)
