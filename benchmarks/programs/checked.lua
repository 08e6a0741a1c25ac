-- For wrk: POST the first argument, and count the replies that lack the second.
local threads = {}
function setup(thread) table.insert(threads, thread) end
function init(args) wrk.method, wrk.body, expected, wrong = "POST", args[1], args[2], 0 end

function response(status, headers, body)
  if status >= 300 or not body:find(expected, 1, true) or body:find('"isError":true', 1, true) then
    if wrong == 0 then print(status, body:sub(1, 1000)) end
    wrong = wrong + 1
  end
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format('{"count": %d, "rate": %f, "p50": %f, "p99": %f, "wrong": %d}',
    summary.requests, summary.requests / summary.duration * 1e6, latency:percentile(50) / 1000,
    latency:percentile(99) / 1000, threads[1]:get("wrong") + errors.connect + errors.read + errors.write + errors.timeout))
end
