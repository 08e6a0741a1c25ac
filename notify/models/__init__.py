from notify.models.alerts import Alert
from notify.models.bots import Bot, ChatMessage
from notify.models.deliveries import Delivery, DeliveryAttempt
from notify.models.endpoints import CallbackSecret, Endpoint
from notify.models.inboxes import Inbox, InboxMessage
from notify.models.push_configs import PushConfig

__all__ = [
    "Alert",
    "Bot",
    "CallbackSecret",
    "ChatMessage",
    "Delivery",
    "DeliveryAttempt",
    "Endpoint",
    "Inbox",
    "InboxMessage",
    "PushConfig",
]
