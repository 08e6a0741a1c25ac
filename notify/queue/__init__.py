"""The queue of deliveries: which are due, who holds them, and what became of each attempt."""
