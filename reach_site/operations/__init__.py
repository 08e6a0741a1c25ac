"""Metrics, logs, trace export and retention."""
