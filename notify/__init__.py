"""Endpoints, deliveries and the channels that carry them."""
