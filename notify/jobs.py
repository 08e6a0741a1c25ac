"""This app's jobs. Each is declared beside its work, where those that wake it can import it."""

from notify.alerts.watching import watch
from notify.chat.intake import take_in
from notify.queue.sending import deliver

__all__ = ["deliver", "take_in", "watch"]
