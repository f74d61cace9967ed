# Prometheus alert rules for GantryMQ. node_id is a replica group's name, as in Apache's metrics.
groups:
  - name: gantry
    rules:
      - alert: GantryDown
        expr: up{job="gantry"} == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
          description: "Check the process and its log. With access control on, check the scrape's account."

      # A dead node has no series of its own, so the next three go by what the nameservers remember.
      - alert: GantryNodeMissing
        expr: max by (cluster, node_id, address) (gantry_nameserver_node_registered) == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.address }} of {{ $labels.node_id }} is missing"
          description: "Start it. If it is gone for good, run gantry broker forget {{ $labels.address }}."

      - alert: GantryGroupMissing
        expr: max by (cluster, node_id) (gantry_nameserver_group_nodes) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "No node of {{ $labels.node_id }} is up"
          description: "Start its nodes. If it is gone for good, run gantry broker forget {{ $labels.node_id }}."

      - alert: GantryGroupCannotWrite
        expr: >
          (max by (cluster, node_id) (gantry_writable)
          or max by (cluster, node_id) (gantry_nameserver_group_has_master)) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.node_id }} acknowledges no sends"
          description: "gantry status names the cause."

      - alert: GantryUnhealthy
        expr: gantry_healthy == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} fails its health check"
          description: "Its /health names the cause."

      - alert: GantryReplicaOutOfSync
        expr: >
          gantry_in_sync_replicas < on (cluster, node_id) group_left max by (cluster, node_id)
          (max_over_time(gantry_in_sync_replicas[6h]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node_id }} has only {{ $value }} in sync, fewer than it had lately"
          description: "gantry status shows which node is missing."

      - alert: GantryReplicaLagging
        expr: gantry_replica_lag_bytes > 256 * 1024 * 1024
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.replica }} is {{ $value | humanize1024 }}B behind its master"
          description: "Check that slave's disk and network."

      - alert: GantryFrequentElections
        expr: sum by (cluster, node_id) (increase(gantry_elections_total[15m])) > 3.5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node_id }} keeps changing its master"
          description: "Look for a stalling host or an unsteady network."

      - alert: GantrySendsFailing
        expr: >
          sum by (cluster, node_id)
          (rate(rocketmq_rpc_latency_milliseconds_count{request_code=~"send_.*",
          response_code!="success"}[5m])) / sum by (cluster, node_id)
          (rate(rocketmq_rpc_latency_milliseconds_count{request_code=~"send_.*"}[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the sends to {{ $labels.node_id }} fail"
          description: "The label response_code says how."

      - alert: GantrySlowSyncs
        expr: histogram_quantile(0.99, rate(gantry_sync_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.instance }} syncs slowly"
          description: "Every send waits for it. Look for other users of that disk."

      # With a bucket, a disk stays at diskSpaceCleanForciblyRatio.
      - alert: GantryDiskFilling
        expr: >
          gantry_disk_free_bytes / gantry_disk_size_bytes < 0.2
          unless (gantry_disk_free_bytes / gantry_disk_size_bytes > 0.1 and gantry_archive_in_s3 == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.instance }} is over 80% full"
          description: "Add space or lower fileReservedTime, before sends are refused."

      - alert: GantryDiskFullSoon
        expr: gantry_disk_full_in_seconds < 6 * 3600
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The disk of {{ $labels.instance }} is full in {{ $value | humanizeDuration }}"
          description: "Then sends are refused. Add space or lower fileReservedTime."

      - alert: GantryArchiveFailing
        expr: gantry_archive_healthy == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The archive of {{ $labels.instance }} fails, or is behind"
          description: >-
            {{ range printf "gantry_archive_trouble{instance='%s'}" $labels.instance | query }}{{ .Labels.cause }}.{{ end }}
            The log grows meanwhile.

      - alert: GantryMessagesDeletedEarly
        expr: increase(gantry_segments_deleted_early_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} deleted messages before they expired"
          description: "It ran short of disk. Consumers that were behind have missed them."

      - alert: GantryLogDamaged
        expr: gantry_damages_unmended > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The log of {{ $labels.instance }} has damage that no replica has repaired"
          description: "Start the group's other nodes. The node's log names file and offset."

      - alert: GantryLogRepaired
        expr: increase(gantry_repairs_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} repaired its log from a replica"
          description: "Nothing is lost, but the disk may be failing."

      - alert: GantryClocksDiffer
        expr: gantry_clock_difference_seconds > 5
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The clock of {{ $labels.instance }} differs from a replica's"
          description: "Set the wrong one. A master that is a minute off expires nothing."

      - alert: GantryConsumerStalled
        expr: >
          max by (cluster, consumer_group, topic) (rocketmq_consumer_lag_latency_milliseconds) > 15
          * 60 * 1000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.consumer_group }} is over 15 minutes behind on {{ $labels.topic }}"
          description: "Check its consumers, or delete the group if it is no longer used."

      - alert: GantryDeadLetters
        expr: sum by (cluster, consumer_group) (gantry_dead_letters) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.consumer_group }} has {{ $value }} dead letters"
          description: "Resend or drop them with gantry dead-letters, before they expire."

      - alert: GantrySubscriptionConflict
        expr: max by (cluster, consumer_group) (gantry_subscription_conflicts) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The members of {{ $labels.consumer_group }} subscribe differently"
          description: "Messages are skipped or wait. gantry group show lists who wants what."

      - alert: GantryTransactionUndecided
        expr: gantry_transactions_oldest_seconds > 10 * 60
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A transaction on {{ $labels.node_id }} has had no decision for 10 minutes"
          description: "gantry transactions names its producer group. Check that one is running."

      - alert: GantryTransactionsGivenUp
        expr: gantry_transactions_given_up > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.node_id }} has given up {{ $value }} transactions"
          description: "Settle them with gantry transactions, before they expire undelivered."
