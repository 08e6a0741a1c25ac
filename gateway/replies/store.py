"""Replies kept in Redis for a while. When their space is full, the tenant that holds the most loses its oldest."""

from django.conf import settings

from gateway.replies.room import SMALL_BYTES, Room
from reach_core import redis

_OVERHEAD_BYTES = 600  # Of Redis's own, for each reply.

# An entry is "size tenant key". `replies:expiry` orders all of them and `replies:of:TENANT` one tenant's.
_PUT = redis.Script("""
local key, tenant, size, seconds, capacity = ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4], tonumber(ARGV[5])
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6

local function forget(entry, expired)
  local bytes, holder, name = string.match(entry, '^(%d+) (%S+) (.*)$')
  if not expired then redis.call('UNLINK', name) end
  redis.call('HDEL', 'replies:entries', name)
  redis.call('ZREM', 'replies:expiry', entry)
  redis.call('ZREM', 'replies:of:' .. holder, entry)
  if tonumber(redis.call('ZINCRBY', 'replies:held', -bytes, holder)) <= 0 then
    redis.call('ZREM', 'replies:held', holder)
  end
  return redis.call('DECRBY', 'replies:bytes', bytes)
end

for _, entry in ipairs(redis.call('ZRANGEBYSCORE', 'replies:expiry', 0, now, 'LIMIT', 0, 200)) do
  forget(entry, true)
end
local entry = size .. ' ' .. tenant .. ' ' .. key
-- A key that is stored again gives up its earlier share first.
local earlier = redis.call('HGET', 'replies:entries', key)
if earlier then forget(earlier, true) end
redis.call('HSET', 'replies:entries', key, entry)
redis.call('SET', key, ARGV[6], 'EX', seconds)
redis.call('ZADD', 'replies:of:' .. tenant, now + seconds, entry)
redis.call('ZADD', 'replies:expiry', now + seconds, entry)
redis.call('ZINCRBY', 'replies:held', size, tenant)
local total = redis.call('INCRBY', 'replies:bytes', size)
while total > capacity do
  local largest = redis.call('ZRANGE', 'replies:held', -1, -1)[1]
  local oldest = largest and redis.call('ZRANGE', 'replies:of:' .. largest, 0, 0)[1]
  if not oldest then break end
  total = forget(oldest, false)
end
return redis.call('EXISTS', key)
""")
_GET_IF_SMALL = redis.Script("""
local size = redis.call('STRLEN', ARGV[1])
if size > tonumber(ARGV[2]) then return size end
return redis.call('GET', ARGV[1])
""")


async def put(tenant: str, key: str, value: bytes, seconds: int) -> bool:
    """Whether there was room for it. `tenant` says whose share it takes, and `key` is unique across tenants."""
    size, capacity = len(value) + _OVERHEAD_BYTES, settings.REACH_REPLY_STORE_BYTES
    return size <= capacity and bool(await _PUT(key, tenant.encode().hex() or "-", size, seconds, capacity, value))


async def get(key: str, room: Room) -> bytes | None:
    """A large value is fetched once there is room for it."""
    value = await _GET_IF_SMALL(key, SMALL_BYTES)
    if isinstance(value, int):
        await room.enter(value)
        value = await redis.async_client().get(key)
    return value if isinstance(value, bytes) else None
