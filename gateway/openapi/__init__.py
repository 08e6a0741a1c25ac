"""Make tools from Swagger 2.0 and OpenAPI 3.0 and 3.1 descriptions.

`load` or `fetch` gives a description, whose `operations` a `Selection` chooses from. `preview` says what an
import would change, and `apply` saves that plan.
"""

from gateway.imports import Plan, apply
from gateway.openapi.description import Description, Operation, fetch, load
from gateway.openapi.importing import Selection, preview

__all__ = ["Description", "Operation", "Plan", "Selection", "apply", "fetch", "load", "preview"]
