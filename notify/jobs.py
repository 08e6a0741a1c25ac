"""This app's jobs. Each is declared beside its work, where those that wake it can import it."""

from notify.queue.sending import deliver

__all__ = ["deliver"]
