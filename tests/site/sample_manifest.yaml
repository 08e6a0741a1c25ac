tenants:
  - name: acme
    quota: {max_running_tasks: 100, tool_calls_per_minute: 6000, cost_per_month: 250}
    tool_limits:
      - {tool: order.search, calls_per_minute: 60, cost_per_month: 12.5}
credentials:
  - {name: orders, tenant: acme, type: bearer, secret_env: ORDERS_TOKEN}
tools:
  - name: order.search
    description: Find a customer's orders.
    endpoint: https://orders.example.com/customers/{customer_id}/orders
    method: GET
    idempotent: true
    timeout_ms: 3000
    credential: orders
    cost: 0.002
    request_schema:
      type: object
      required: [customer_id]
      properties:
        customer_id: {type: string}
        state: {enum: [正常, 异常]}
    synonyms: {state: {正常: [normal], 异常: [abnormal]}}
    trim: {keep: [orders.id, orders.state], drop: [], max_items: 50, max_text_chars: 500, max_tokens: 3000}
agents:
  - name: order-agent
    tenant: acme
    skills: [查订单]
    tools: [order.*]
    max_concurrency: 5
    transport: pull
  - {name: order-agent-v2, tenant: acme, skills: [查订单], tools: [order.*]}
routes:
  - name: order-canary
    skill: 查订单
    strategy: weighted_round_robin
    targets: [{agent: order-agent, weight: 80}, {agent: order-agent-v2, weight: 20}]
endpoints:
  - {name: results, tenant: acme, type: webhook, url: "https://acme.example.com/hook", secret_env: HOOK_SECRET}
  - {name: chat, tenant: acme, url_env: CHAT_URL}
bots:
  - {name: desk, tenant: acme, type: slack, secret_env: HOOK_SECRET, token_env: ORDERS_TOKEN, skills: [查订单]}
