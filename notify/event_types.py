"""The types of message that a delivery can carry."""

from dispatch.models import Event

RESULTS = Event.FINAL
INTERMEDIATE = tuple(name for name in Event.TYPES if name not in RESULTS)
ALERT_FIRED, ALERT_RESOLVED = ALERTS = ("alert.fired", "alert.resolved")
NEEDS_RECONNECTING = "credential.needs_reconnecting"
SUBSCRIBABLE = (*RESULTS, *INTERMEDIATE, *ALERTS, NEEDS_RECONNECTING)

TEST = "endpoint.test"
CHAT_REFUSAL = "chat.refused"
