"""What notify announces to the apps above it."""

from django.dispatch import Signal

# Sent inside the transaction that records their last attempt, with `deliveries`.
deliveries_ended = Signal()
