"""Standard Webhooks, to an endpoint or to the callback that a task names."""

from typing import TYPE_CHECKING

from django.core.exceptions import ValidationError

from notify import lookups
from notify.adapters import posting
from notify.adapters.base import (
    EndpointAdapter,
    Message,
    Outcome,
    ReplyAdapter,
    place_of,
    register,
    validate_address,
    without_query,
)
from reach_core import crypto, signing, tracing
from reach_core.errors import InvalidRequest
from registry.models import Tenant
from registry.models.base import validate_http_url

if TYPE_CHECKING:
    from notify.models import Endpoint


async def _post(message: Message, url: str, secrets: list[str], guarded: bool) -> Outcome:
    body = message.body()
    headers = signing.headers(message.id, body, secrets)
    if message.trace_id:
        headers["traceparent"] = tracing.traceparent(message.trace_id, message.id)
    return posting.judged(await posting.post(url, body, headers, guarded=guarded))


@register
class Webhook(EndpointAdapter):
    name = "webhook"
    label = "Webhook"
    signs = True

    async def send(self, message: Message, to: "Endpoint") -> Outcome:
        return await _post(message, to.full_url, to.signing_secrets(), to.guarded)


@register
class Callback(ReplyAdapter):
    name = "callback"

    def place(self, to: dict[str, str]) -> str:
        return place_of(to["url"])

    async def send(self, message: Message, to: dict[str, str]) -> Outcome:
        assert message.tenant_id is not None
        secret = await lookups.callback_secret(message.tenant_id)
        url = crypto.decrypt(to["hidden_url"]) if "hidden_url" in to else to["url"]
        return await _post(message, url, secret.signing_secrets(), guarded=True)


def stored_callback(tenant: Tenant, url: str) -> dict[str, str]:
    """Check a task's callback, and give the form in which the task keeps it."""
    try:
        validate_http_url(url)
        validate_address(url)
    except ValidationError as error:
        raise InvalidRequest(f"callback: {error.message}") from None
    shown = without_query(url)
    return {"url": url} if shown == url else {"url": shown, "hidden_url": crypto.encrypt(url)}
