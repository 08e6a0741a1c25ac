"""Tasks: routing, attempts, leases, events and budgets."""
