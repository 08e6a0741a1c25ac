# The demo fills in $DEMO_URL and passes this to `reach apply`.
tenants:
  - name: demo

credentials:
  - {name: helpdesk, tenant: demo, type: bearer, secret_env: HELPDESK_TOKEN}

tools:
  - name: ticket.search
    tenant: demo
    description: Find helpdesk tickets by state, priority and age, newest first.
    endpoint: $DEMO_URL/helpdesk/tickets
    credential: helpdesk
    request_schema:
      type: object
      properties:
        state: {enum: [open, closed]}
        priority: {enum: [high, normal, low]}
        days: {type: integer, minimum: 1, maximum: 365, description: Opened within this many days.}
    synonyms: {state: {open: [unresolved, 未完成], closed: [resolved, 已完成]}}
    trim: {keep: [total, tickets.id, tickets.title, tickets.priority, tickets.owner]}

  - name: kb.search
    tenant: demo
    description: Search the runbooks. Returns the best passages, each with its source.
    endpoint: $DEMO_URL/helpdesk/kb/search
    credential: helpdesk
    cache_seconds: 300
    request_schema:
      type: object
      required: [query]
      properties:
        query: {type: string, description: The problem in a few words.}
    trim: {keep: [passages.source, passages.text, passages.score], max_items: 3, max_text_chars: 500}

  - name: message.send
    tenant: demo
    description: Send a chat message to a team.
    endpoint: $DEMO_URL/helpdesk/messages
    method: POST
    credential: helpdesk
    request_schema:
      type: object
      required: [to, text]
      properties:
        to: {type: string, description: "A team, such as billing-team."}
        text: {type: string}

agents:
  - name: triage-agent
    tenant: demo
    description: Finds the open tickets and has the owners of the high-priority ones told.
    skills: [triage]
    tools: [ticket.search]
  - name: notify-agent
    tenant: demo
    description: Tells a team about its tickets, with advice from the runbooks.
    skills: [notify]
    tools: [kb.search, message.send]

endpoints:
  - {name: results, tenant: demo, type: webhook, url: $DEMO_URL/webhook, secret_env: WEBHOOK_SECRET}
