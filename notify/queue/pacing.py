"""When a lane may send next, over all workers: within its platform's rate, and not while it was asked to wait.

While Redis is down no lane counts as paused. Those with a rate wait, since a platform may block a bot that exceeds it.
"""

import contextlib
import time
from collections.abc import Sequence

from redis import RedisError

from reach_core import redis

_LONGEST_PAUSE = 900
# Arrivals can bunch up on the way, so each window is taken as a little longer than the platform's.
_MARGIN = 1.1
# The list holds the times of the latest sends, newest first. ARGV is pairs of (messages, milliseconds).
_TAKE = redis.Script("""
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local wait, most, longest = 0, 0, 0
for i = 1, #ARGV, 2 do
    local count, window = tonumber(ARGV[i]), tonumber(ARGV[i + 1])
    local oldest = redis.call('LINDEX', KEYS[1], count - 1)
    if oldest then wait = math.max(wait, oldest + window - now) end
    most, longest = math.max(most, count), math.max(longest, window)
end
if wait > 0 then return wait end
redis.call('LPUSH', KEYS[1], string.format('%d', now))
redis.call('LTRIM', KEYS[1], 0, most - 1)
redis.call('PEXPIRE', KEYS[1], longest)
return 0
""")


def pause_key(lane: str) -> str:
    return f"reach:lane-paused:{lane}"


async def pause(lane: str, seconds: float) -> None:
    seconds = min(seconds, _LONGEST_PAUSE)
    with contextlib.suppress(RedisError):
        await redis.async_client().set(pause_key(lane), time.time() + seconds, px=int(seconds * 1000) + 1)


async def paused(lanes: Sequence[str]) -> dict[str, float]:
    """The seconds left, for those that are paused."""
    try:
        ends = await redis.async_client().mget([pause_key(lane) for lane in lanes]) if lanes else []
    except RedisError:
        return {}
    return {lane: max(float(end) - time.time(), 0.01) for lane, end in zip(lanes, ends, strict=True) if end}


async def take(lane: str, rates: Sequence[tuple[int, float]]) -> float:
    """Count one message and return 0, or return the seconds until one is allowed."""
    windows = [number for count, seconds in rates for number in (count, int(seconds * 1000 * _MARGIN))]
    try:
        return await _TAKE(*windows, keys=(f"reach:lane-sent:{lane}",)) / 1000
    except RedisError:
        return 1
