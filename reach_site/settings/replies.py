"""Replies kept for paging."""

from reach_site.settings.environment import env

REACH_REPLY_STORE_BYTES = env.int("REACH_REPLY_STORE_BYTES", 100_000_000)
