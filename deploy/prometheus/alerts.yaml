# Every web process reports the whole installation, so each rule takes the `max` over the scraped targets.
groups:
  - name: agent-reach
    rules:
      - alert: ReachDown
        expr: absent(reach_redis_up)
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No web process gives metrics. They are down, or the database is."}
      - alert: ReachRedisDown
        expr: max(reach_redis_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "Redis does not answer, so tool calls get 503."}
      - alert: ReachNoWorker
        expr: max(reach_worker_up) == 0 and max(reach_redis_up) == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "No worker runs, so nothing is delivered and lost tasks are not requeued."}
      - alert: ReachToolErrors
        expr: >-
          max by (tool) (rate(reach_tool_errors_total[5m]))
          / max by (tool) (sum without (status) (rate(reach_tool_calls_total[5m]))) > 0.1
          and max by (tool) (increase(reach_tool_errors_total[5m])) >= 5
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.tool }} fail."}
      - alert: ReachToolSlow
        expr: histogram_quantile(0.99, max by (tool, le) (rate(reach_tool_call_duration_seconds_bucket[5m]))) > 8
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The P99 of {{ $labels.tool }} is {{ $value | humanizeDuration }}."}
      - alert: ReachBreakerOpen
        expr: max by (tool, tenant) (reach_breaker_open) == 1
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "The breaker of {{ $labels.tool }} is open."}
      - alert: ReachOutcomeUnknown
        expr: max(reach_tool_calls_open{status="outcome_unknown"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} writes may or may not have taken effect. Settle them in the admin."}
      - alert: ReachTasksFailing
        expr: >-
          max by (tenant) (rate(reach_tasks_ended_total{state="failed"}[10m]))
          / max by (tenant) (sum without (state) (rate(reach_tasks_ended_total[10m]))) > 0.2
          and max by (tenant) (increase(reach_tasks_ended_total{state="failed"}[10m])) >= 5
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $value | humanizePercentage }} of the tasks of {{ $labels.tenant }} fail."}
      - alert: ReachQueueStuck
        expr: max(reach_oldest_queued_task_age_seconds) > 600
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A task has waited {{ $value | humanizeDuration }} for an agent."}
      - alert: ReachAgentOffline
        expr: >-
          max by (agent) (reach_agent_instances{state="online"}) == 0
          and max by (agent) (reach_agent_instances{state="offline"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "No instance of {{ $labels.agent }} is online."}
      - alert: ReachDeliveriesLate
        expr: max(reach_delivery_lag_seconds) > 1200
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A delivery is {{ $value | humanizeDuration }} overdue."}
      - alert: ReachDeliveriesFailed
        expr: max(delta(reach_deliveries{state="failed"}[30m])) > 0
        labels: {severity: warning}
        annotations: {summary: "Deliveries have used up their retries. Replay them once the receiver works."}
