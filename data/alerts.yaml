# Prometheus alert rules. /metrics needs the admin token:
#
#   scrape_configs:
#     - job_name: batchd
#       authorization: {credentials_file: /etc/prometheus/batchd-token}
#       static_configs: [{targets: ["127.0.0.1:7420"]}]

groups:
  - name: batchd
    rules:
      - alert: BatchdDown
        expr: up{job="batchd"} == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: batchd is not answering
          description: Downtime counts against batch_timeout. Read its log.

      - alert: BatchdRefusingRecords
        expr: batchd_accepting == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: New records are refused
          description: The disk or the backlog is full. `batchd status` says which.

      - alert: BatchdRecordsTimingOut
        expr: increase(batchd_timeouts_total[5m]) > 0
        labels: {severity: page}
        annotations:
          summary: Records are passing their batch_timeout
          description: Mend the cause, then run `batchd replay --error batch_timeout`.

      # Half of the default batch_timeout. A loaded file's rows may wait longer without harm.
      - alert: BatchdRecordsWaitingLong
        expr: batchd_oldest_record_age_seconds > 300
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A record for {{ $labels.connection }} has waited {{ $value | humanizeDuration }}
          description: "`batchd pending` says what holds its queue."

      - alert: BatchdBacklogGrowing
        expr: batchd_pending_records > 100000 and deriv(batchd_pending_records[15m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Records for {{ $labels.connection }} arrive faster than they leave

      - alert: BatchdConnectionDown
        expr: batchd_connection_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.connection }} is down or refuses our credentials"
          description: Records are kept and retried until their batch_timeout.

      - alert: BatchdQueuesFailing
        expr: batchd_failing_queues > 0 and batchd_connection_up == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Some queues' calls to {{ $labels.connection }} keep failing

      - alert: BatchdUnknownOutcomes
        expr: increase(batchd_results_total{status="unknown"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The vendor may or may not have applied some records
          description: Compare `batchd failed` with the vendor's data before replaying them.

      # Short windows are often empty under load, and refill at once.
      - alert: BatchdDailyQuotaLow
        expr: batchd_quota_left_calls{window="86400s"} / batchd_quota_limit_calls < 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Under a tenth of the daily {{ $labels.class }} quota of {{ $labels.connection }} is left

      - alert: BatchdDiskRoomLow
        expr: batchd_disk_room_bytes < 1e9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Intake stops after {{ $value | humanize }}B more

      - alert: BatchdSlowSync
        expr: histogram_quantile(0.99, rate(batchd_sync_duration_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The disk is slow to sync, and every reply waits for it
