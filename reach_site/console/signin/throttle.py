"""Limits on password guesses, shared by all processes.

A try is counted before the password is checked, so parallel guesses cannot slip past. The tightest limit
is on one name from one address: a stranger who reaches it does not lock the account's owner out.
"""

import hashlib
import math

from reach_core import redis
from reach_core.errors import TooManyRequests

WINDOW_SECONDS = 900
PER_NAME_AND_ADDRESS, PER_ADDRESS, PER_NAME = 5, 50, 100

# Returns the seconds to wait, or counts the try and returns 0.
_COUNT = """
for i, key in ipairs(KEYS) do
  if tonumber(redis.call('GET', key) or 0) >= tonumber(ARGV[i + 1]) then return math.max(1, redis.call('TTL', key)) end
end
for _, key in ipairs(KEYS) do
  if redis.call('INCR', key) == 1 then redis.call('EXPIRE', key, ARGV[1]) end
end
return 0
"""
_FORGIVE = """
redis.call('DEL', KEYS[1])
for i = 2, #KEYS do
  if redis.call('DECR', KEYS[i]) <= 0 then redis.call('DEL', KEYS[i]) end
end
"""


def _keys(name: str, address: str) -> list[str]:
    who = hashlib.sha256(name.casefold().encode()).hexdigest()[:32]
    return [f"reach:sign-in:{part}" for part in (f"{who}:{address}", address, who)]


def count_try(name: str, address: str) -> None:
    limits = [WINDOW_SECONDS, PER_NAME_AND_ADDRESS, PER_ADDRESS, PER_NAME]
    if wait := redis.sync_client().register_script(_COUNT)(_keys(name, address), limits):
        raise TooManyRequests(f"Too many failed tries. Try again in {math.ceil(wait / 60)} min.", retry_after=wait)


def forgive(name: str, address: str) -> None:
    redis.sync_client().register_script(_FORGIVE)(_keys(name, address))
