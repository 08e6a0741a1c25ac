#!/bin/sh
# Needs curl and jq.
post() { # TOKEN PATH, with the body on standard input
  curl -sS --fail-with-body "${REACH_URL:-http://127.0.0.1:8000}/api/v1$2" -H "Authorization: Bearer $1" --data-binary @-
}
field() { printf '%s' "$claim" | jq -cr ".tasks[0] // empty | $1"; }

while true; do
  claim=$(echo "{\"instance\": \"curl-$$\", \"wait\": 20}" | post "$REACH_AGENT_KEY" /agent/claim) || { sleep 1; continue; }
  id=$(field .id) lease=$(field .lease)
  [ -n "$id" ] || continue
  if call=$(field '{arguments: {query: .input}}' | post "$lease" /tools/kb.search/call); then
    printf '%s' "$call" | jq '{result: .data.passages[0].text}' | post "$lease" "/tasks/$id/complete"
  else
    printf '%s' "$call" | jq '{error: .error.message}' | post "$lease" "/tasks/$id/fail"
  fi
  echo
done
