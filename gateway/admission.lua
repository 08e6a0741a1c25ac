-- Applies finished calls' outcomes, then decides on new calls: breaker, throttle and rate limits.
--
-- Health is kept per tenant and tool, and per tool. The tool-wide state acts only on trouble that more than
-- one tenant has met, so that one tenant's arguments cannot shut the tool for the rest.

local now, outcomes, requests = unpack(cjson.decode(ARGV[1]))

local FIRST_PAUSE, LONGEST_PAUSE = 5, 60
local MIN_SAMPLES, MIN_SLOW = 20, 3
local WINDOW, ERROR_RATE, LEAST_SHARE, RECOVERY_STEP = 5, 0.1, 0.25, 0.125
local MANY = -1

local states, changed = {}, {}

local function load(key)
  if not states[key] then
    local stored = redis.call('GET', key)
    states[key] = stored and cmsgpack.unpack(stored) or {}
  end
  return states[key]
end

local function health(scope)
  local key = 'reach:health:' .. scope
  return load(key), key
end

local function blame(culprit, tenant)
  return (culprit == nil or culprit == tenant) and tenant or MANY
end

local function open(state, scope, reason)
  state.pause = state.pause and math.min(state.pause * 2, LONGEST_PAUSE) or FIRST_PAUSE
  state.opened = state.opened or now
  state.open_until, state.reason, state.probe_until = now + state.pause, reason or state.reason, nil
  redis.call('HSET', 'reach:breakers', scope, cjson.encode({state.opened, state.open_until, state.reason}))
end

-- Ends the throttle's window if it is over. Quiet windows count as good ones.
local function turn_window(state, wide)
  local windows = math.floor((now - (state.window or now)) / WINDOW)
  if windows < 1 then return end
  local share = state.share or 1
  if state.tries >= MIN_SAMPLES and state.errors > state.tries * ERROR_RATE
      and (not wide or state.erred == MANY) then
    share, windows = math.max(share / 2, LEAST_SHARE), windows - 1
  end
  share = share + windows * RECOVERY_STEP
  state.share = share < 1 and share or nil
  state.window, state.tries, state.errors, state.erred = now, 0, 0, nil
end

-- Whether more than 1% of the last minute's calls were slow, which is what a P99 past the threshold means.
local function note_speed(state, wide, tenant, slow)
  local slot = math.floor(now / 10)
  local slots = state.slots or {}
  state.slots = slots
  if #slots == 0 or slots[#slots][1] < slot then slots[#slots + 1] = {slot, 0, 0} end
  while slots[1][1] <= slot - 6 do table.remove(slots, 1) end
  local last = slots[#slots]
  last[2] = last[2] + 1
  if not slow then return false end
  last[3], last[4] = last[3] + 1, blame(last[4], tenant)
  local calls, slows, culprit = 0, 0, nil
  for _, each in ipairs(slots) do
    calls, slows = calls + each[2], slows + each[3]
    if each[4] then culprit = blame(culprit, each[4]) end
  end
  return calls >= MIN_SAMPLES and slows >= MIN_SLOW and slows * 100 > calls and (not wide or culprit == MANY)
end

local function record(scope, wide, outcome)
  local _, tenant, threshold, probe, tries, errors, failed, slow = unpack(outcome)
  local state, key = health(scope)
  changed[key] = 3600
  if state.open_until then
    if not probe then return end -- It was sent before the breaker opened.
    if tries == 0 then
      state.probe_until = nil
    elseif failed or (slow and state.reason == 'slow') then
      open(state, scope)
      -- A tenant whose probe failed waits longer, so that the next probe is likely to be another's.
      state.prober = tenant
    else
      states[key] = {}
      redis.call('HDEL', 'reach:breakers', scope)
    end
    return
  end
  if tries == 0 then return end
  turn_window(state, wide)
  state.window = state.window or now
  state.tries, state.errors = (state.tries or 0) + tries, (state.errors or 0) + errors
  if errors > 0 then state.erred = blame(state.erred, tenant) end
  state.failures = failed and (state.failures or 0) + 1 or nil
  state.failer = failed and blame(state.failer, tenant) or nil
  if failed and state.failures >= threshold and (not wide or state.failer == MANY) then
    open(state, scope, 'failures')
  elseif note_speed(state, wide, tenant, slow) then
    open(state, scope, 'slow')
  end
end

-- The last minute's calls, counted by the second. A second stays until all of it is a minute old.
local function rate_window(name)
  local key = 'reach:rate:' .. name
  local window = load(key)
  if not window[1] then window[1] = 0 end
  while window[2] and window[2] + 61 <= now do
    window[1] = window[1] - window[3]
    table.remove(window, 2)
    table.remove(window, 2)
  end
  return window, key
end

local function admit(tool, tenant, seconds, limits)
  local own, own_key = health(tool .. ':' .. tenant)
  local wide, wide_key = health(tostring(tool))
  local probe = false
  for _, state in ipairs({own, wide}) do
    if state.open_until then
      local wait = state.open_until - now + (state == wide and state.prober == tenant and FIRST_PAUSE or 0)
      if wait > 0 then return {'circuit_open', wait, state.reason} end
      if (state.probe_until or 0) > now then return {'circuit_open', 1, state.reason} end
      probe = true
    end
  end
  for index, limit in ipairs(limits) do
    local window = rate_window(limit[1])
    if window[1] >= limit[2] then return {'rate_limited', window[2] and window[2] + 61 - now or 60, index} end
  end
  turn_window(own, false)
  turn_window(wide, true)
  local share = math.min(own.share or 1, wide.share or 1)
  if share < 1 and not probe then
    changed[own_key], changed[wide_key] = 3600, 3600
    own.credit = (own.credit or 0.5) + share
    if own.credit < 1 then return {'throttled', 1, share} end
    own.credit = own.credit - 1
  end
  if probe then
    changed[own_key], changed[wide_key] = 3600, 3600
    if own.open_until then own.probe_until = now + seconds end
    if wide.open_until then wide.probe_until = now + seconds end
  end
  local second = math.floor(now)
  for _, limit in ipairs(limits) do
    local window, key = rate_window(limit[1])
    changed[key] = 62
    if #window == 1 or window[#window - 1] < second then
      window[#window + 1] = second
      window[#window + 1] = 0
    end
    window[1], window[#window] = window[1] + 1, window[#window] + 1
  end
  return {probe and 'probe' or 'ok', 0, 0}
end

for _, outcome in ipairs(outcomes) do
  record(outcome[1] .. ':' .. outcome[2], false, outcome)
  record(tostring(outcome[1]), true, outcome)
end
local verdicts = {}
for index, request in ipairs(requests) do verdicts[index] = admit(unpack(request)) end
for key, seconds in pairs(changed) do redis.call('SET', key, cmsgpack.pack(states[key]), 'EX', seconds) end
return #verdicts > 0 and cjson.encode(verdicts) or '[]'
