"""What an adapter is. It makes one attempt; the queue, the retries and the records are not its concern."""

import ipaddress
import zlib
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError

from notify import event_types
from reach_core import jsonio, outbound
from registry.models.base import validate_http_url

if TYPE_CHECKING:
    from notify.models import Endpoint

HIDDEN = "…"


@dataclass(slots=True)
class Message:
    id: str  # The same on every attempt.
    type: str
    timestamp: datetime
    data: dict[str, Any]
    tenant_id: int | None = None
    trace_id: str = ""

    def body(self) -> bytes:
        return jsonio.dumps({"type": self.type, "timestamp": self.timestamp, "data": self.data})


@dataclass(slots=True)
class Outcome:
    error: str = ""  # Empty if the message was delivered.
    status: int | None = None
    response: str = ""
    pause: float | None = None  # The receiver wants nothing at all for so many seconds.
    permanent: bool = False  # Sending this message again cannot help.
    gone: bool = False  # Sending any message cannot help: the endpoint is disabled.


class Adapter(ABC):
    name: str
    in_flight = 64  # Attempts that one worker makes at once to one destination.
    rates: tuple[tuple[int, float], ...] = ()  # (messages, seconds) for one destination, over all workers.

    @abstractmethod
    async def send(self, message: Message, to: Any) -> Outcome:
        """The caller sets the deadline, and turns an `OutboundError` into an outcome."""


class EndpointAdapter(Adapter):
    """Sends to an `Endpoint` whose `type` is this adapter's name."""

    label: str
    signs = False  # With a `whsec_` secret, which is generated if none is given.

    @abstractmethod
    async def send(self, message: Message, to: "Endpoint") -> Outcome: ...

    def validate_url(self, url: str) -> None:
        validate_http_url(url)

    def shown(self, url: str) -> str:
        """The URL without the part that may be a secret."""
        return without_query(url)


class ReplyAdapter(Adapter):
    """Sends to the destination that a task keeps in `reply_to`, under this adapter's name."""

    def events(self, to: Any) -> Collection[str]:
        return event_types.RESULTS

    @abstractmethod
    def place(self, to: Any) -> str:
        """Destinations in the same place share `in_flight` and `rates`."""


def place_of(url: str) -> str:
    """Hosts share a few places, which bounds the lanes that one tenant can open by naming many."""
    return str(zlib.crc32(urlsplit(url).netloc.encode()) % 64)


def without_query(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(query=HIDDEN, fragment="").geturl() if parts.query else url


def validate_address(url: str) -> None:
    """Refuse early a numeric address that a tenant cannot reach. A name is checked when it is connected to."""
    try:
        parts = urlsplit(outbound.encoded(url))
    except ValueError:
        raise ValidationError("The host name is not valid.") from None
    try:
        outbound.check_address(str(ipaddress.ip_address(parts.hostname or "")), parts.port)
    except outbound.AddressRefused as refusal:
        raise ValidationError(refusal.message) from None
    except ValueError:
        return


A = TypeVar("A", bound=Adapter)
REGISTERED: dict[str, Adapter] = {}


def register(adapter: type[A]) -> type[A]:
    REGISTERED[adapter.name] = adapter()
    return adapter
