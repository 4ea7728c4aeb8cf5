groups:
  - name: heartwood-children
    rules:
      - alert: HeartwoodProblem
        expr: heartwood_problems > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Heartwood has had problems of kind {{ $labels.kind }} for 5 minutes"
          description: "`heartwood check` lists them."
      - alert: HeartwoodChildParked
        expr: heartwood_child_state{state="failed"}
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.path }} has failed and is not being restarted"
          description: "`heartwood why {{ $labels.path }}` gives the cause."
      - alert: HeartwoodChildRestarting
        expr: increase(heartwood_child_restarts_total{path!~"pools/.*"}[15m]) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.path }} has restarted more than 5 times in 15 minutes"
          description: "`heartwood why {{ $labels.path }}` lists its runs."
      - alert: HeartwoodChildStalled
        expr: increase(heartwood_restarts_total{cause="stalled"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A child was restarted because it made no progress"
          description: "`heartwood events` names it."
      - alert: HeartwoodChildResting
        expr: heartwood_child_state{state="resting"}
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.path }} has been resting for 6 hours"
          description: "`heartwood why {{ $labels.path }}` says why, and until when."
      - alert: HeartwoodChildGettingNowhere
        expr: heartwood_problems{kind=~"stalling|long_rest|restart_loop"} > 0
        labels: {severity: critical}
        annotations:
          summary: "A child keeps stalling, resting or restarting itself: {{ $labels.kind }}"
          description: "`heartwood check` names it."
      - alert: HeartwoodHeartbeatsLate
        expr: heartwood_heartbeat_senders{level="warning"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} children are late with their heartbeats, or report themselves degraded"
          description: "`heartwood status` names them."

  - name: heartwood-limits
    rules:
      - alert: HeartwoodLimitBreached
        expr: increase(heartwood_limit_breaches_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.path }} has gone over its {{ $labels.resource }} limit"
          description: "`heartwood incidents` says what it used, and what was done."
      - alert: HeartwoodNearLimit
        # A family may well sit at its limit of CPU or of processes, so those are left out.
        expr: heartwood_limit_used{resource=~"memory|handles"} / heartwood_limit_allowed > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ or $labels.path "The whole tree" }} uses {{ $value | humanizePercentage }} of its
            {{ $labels.resource }} limit
          description: "It may have a leak, or need a higher limit."
      - alert: HeartwoodSpendLimitReached
        expr: heartwood_spend_limit_reached == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.path }} has reached its spending limit on {{ $labels.meter }}, and is resting"
          description: "`heartwood spend {{ $labels.path }}` says until when."
      - alert: HeartwoodSpendNearLimit
        expr: heartwood_spend_used_ratio >= 0.8 unless heartwood_spend_limit_reached == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.path }} has spent {{ $value | humanizePercentage }} of its limit on {{ $labels.meter }}"
          description: "`heartwood spend {{ $labels.path }}` shows who has spent it."

  - name: heartwood-watching
    rules:
      - alert: HeartwoodJobLate
        # Later than its grace, or than 5 minutes if it has none. It ends 15 minutes after the late run.
        expr: >-
          (heartwood_job_lateness_seconds > heartwood_job_grace_seconds
            or (heartwood_job_lateness_seconds > 300 unless heartwood_job_grace_seconds))
          and changes(heartwood_job_lateness_seconds[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.path }} is late by {{ $value | humanizeDuration }}"
          description: "`heartwood jobs` shows when it last ran."
      - alert: HeartwoodSweepStalled
        expr: heartwood_sweep_age_seconds > heartwood_sweep_interval_seconds + 30
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No sweep has run for {{ $value | humanizeDuration }}"
          description: "The verdicts are out of date. `heartwood sweep` says why."
      - alert: HeartwoodDeadmanFailing
        expr: increase(heartwood_deadman_pings_total{outcome!="delivered"}[2m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Pings of deadman_url are not getting through: {{ $labels.outcome }}"
          description: "`heartwood sweep` says why."

  - name: heartwood-incidents
    rules:
      - alert: HeartwoodIncidentOpen
        expr: heartwood_incidents_open > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Incidents of kind {{ $labels.kind }} have been open for 15 minutes"
          description: "`heartwood incidents` gives each one's cause and owner."
      - alert: HeartwoodSinkFailing
        expr: heartwood_outbox_oldest_age_seconds > 300
        labels: {severity: critical}
        annotations:
          summary: "An incident has waited 5 minutes for incidents.sinks[{{ $labels.sink }}]"
          description: "`heartwood incidents` says why the sink takes no deliveries."
      - alert: HeartwoodDeliveriesDropped
        expr: increase(heartwood_outbox_deliveries_total{outcome="dropped"}[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "The outbox of incidents.sinks[{{ $labels.sink }}] is full"
          description: "Its oldest deliveries are being dropped."

  - name: heartwood-pools
    rules:
      - alert: HeartwoodPoolHasNoWorkers
        expr: heartwood_pool_tasks{state="queued"} > 0 and ignoring (state) heartwood_pool_workers == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Pool {{ $labels.pool }} has queued tasks and no worker"
          description: "`heartwood pools` says whether it is stopped or its workers fail to start."
      - alert: HeartwoodQueueDown
        expr: heartwood_pool_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Pool {{ $labels.pool }} cannot reach its Redis, or its disk is full"
          description: "`heartwood pools` gives the cause."
      - alert: HeartwoodTasksWaiting
        expr: histogram_quantile(0.95, rate(heartwood_task_wait_seconds_bucket[10m])) > 300
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Tasks in pool {{ $labels.pool }} wait more than 5 minutes to start"
          description: "It may need a higher max_workers."

  - name: heartwood-services
    rules:
      - alert: HeartwoodServiceDown
        expr: up{job="heartwood"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Heartwood's {{ $labels.component }} does not answer"
          description: "A service that fails is replaced within seconds, so Heartwood or its machine may be down."
      - alert: HeartwoodBreakerOpen
        expr: heartwood_breaker_state{state="closed"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Heartwood's {{ $labels.component }} cannot reach its {{ $labels.peer }}"
          description: "`heartwood logs system/{{ $labels.peer }}` may say why."
      - alert: HeartwoodLogsDropped
        expr: increase(heartwood_log_dropped_bytes_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Children's output is being dropped"
          description: "`heartwood status` names the cause, which is usually a full disk."
