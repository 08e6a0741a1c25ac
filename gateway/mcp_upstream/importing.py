"""Makes tools of what an MCP server lists."""

from typing import Any

from django.core.exceptions import ValidationError

from gateway import credentials, imports
from gateway.mcp_upstream import listing
from reach_core import runtime
from reach_core.errors import InvalidRequest
from registry.models import Tenant, Tool
from registry.models.base import validate_http_url

SOURCE = "mcp"
DESCRIBED = ("description", "request_schema", "idempotent")  # The fields that the server decides.


def import_tools(
    url: str, prefix: str, tenant: Tenant | None = None, credential: str = "", dry_run: bool = False
) -> imports.Plan:
    """Create or update one tool for each of the server's. Call it outside a transaction."""
    imports.check_prefix(prefix)
    try:
        validate_http_url(url)
    except ValidationError as error:
        raise InvalidRequest(f"{error.message} Only Streamable HTTP servers can be imported.") from None
    credential = credential or imports.remembered(prefix, tenant).get(url, "")
    offered = runtime.run(_fetch(url, tenant, credential))
    plan = imports.plan(
        prefix,
        tenant,
        [offer(listed, url, prefix, credential) for listed in offered],
        source=SOURCE,
        fields=("kind", "endpoint", "upstream_name", "credential", *DESCRIBED),
        options={url: credential},
    )
    if not dry_run:
        imports.apply(plan)
    return plan


async def _fetch(url: str, tenant: Tenant | None, credential: str) -> list[dict[str, Any]]:
    auth = await credentials.resolve(tenant.pk if tenant else None, credential, seconds=listing.SECONDS)
    return await listing.list_tools(url, auth, {})


def offer(listed: dict[str, Any], url: str, prefix: str, credential: str) -> imports.Offer:
    hints = listed["annotations"] if isinstance(listed.get("annotations"), dict) else {}
    name = _storable(listed["name"])
    tool = Tool(
        name=imports.tool_name(prefix, name),
        kind=Tool.Kind.MCP,
        endpoint=url,
        upstream_name=name,
        credential=credential,
        description=_storable(listed.get("description") or listed.get("title") or "").strip(),
        request_schema=listed.get("inputSchema"),
        idempotent=hints.get("readOnlyHint") is True or hints.get("idempotentHint") is True,
    )
    return imports.Offer(name, tool)


def _storable(text: Any) -> str:
    return str(text).replace("\0", "").encode(errors="replace").decode()
