"""Alerts: conditions that are looked at every few seconds, and announced when they begin and when they end."""
