from django.dispatch import Signal

# Sent inside the transaction that records a token server's first refusal, with `credential`, `reason` and
# `tenant_id`, which is None if the credential is the operator's.
needs_reconnecting = Signal()
