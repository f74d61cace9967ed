# For `promtool test rules`. Each alert is quiet at first, then fires for group a and not for b.
rule_files: [../../../deploy/monitoring/alerts.yml]
evaluation_interval: 30s
tests:
  - name: GantryDown
    interval: 30s
    input_series:
      - series: 'up{cluster="c", node_id="a", instance="a1", job="gantry"}'
        values: 1 0x10
      - series: 'up{cluster="c", node_id="b", instance="b1", job="gantry"}'
        values: 1 0 1x10
    promql_expr_test:
      - {eval_time: 1m, expr: &GantryDown 'count by (node_id, instance) (ALERTS{alertname="GantryDown", alertstate="firing"})'}
      - {eval_time: 2m, expr: *GantryDown, exp_samples: [{labels: '{node_id="a", instance="a1"}', value: 1}]}

  - name: GantryNodeMissing
    interval: 30s
    input_series:
      - series: 'gantry_nameserver_node_registered{cluster="c", node_id="a", address="a1:1", instance="n1"}'
        values: 1 0x10
      - series: 'gantry_nameserver_node_registered{cluster="c", node_id="a", address="a1:1", instance="n2"}'
        values: 1 0x10
      - series: 'gantry_nameserver_node_registered{cluster="c", node_id="a", address="a2:1", instance="n1"}'
        values: 1x11
      - series: 'gantry_nameserver_node_registered{cluster="c", node_id="b", address="b1:1", instance="n1"}'
        values: 1 0x10
      - series: 'gantry_nameserver_node_registered{cluster="c", node_id="b", address="b1:1", instance="n2"}'
        values: 1x11
    promql_expr_test:
      - {eval_time: 1m, expr: &GantryNodeMissing 'count by (node_id, address) (ALERTS{alertname="GantryNodeMissing", alertstate="firing"})'}
      - {eval_time: 2m, expr: *GantryNodeMissing, exp_samples: [{labels: '{node_id="a", address="a1:1"}', value: 1}]}

  - name: GantryGroupMissing
    interval: 30s
    input_series:
      - series: 'gantry_nameserver_group_nodes{cluster="c", node_id="a", instance="n1"}'
        values: 3 0x10
      - series: 'gantry_nameserver_group_nodes{cluster="c", node_id="b", instance="n1"}'
        values: 3 0x10
      - series: 'gantry_nameserver_group_nodes{cluster="c", node_id="b", instance="n2"}'
        values: 3 1x10
    promql_expr_test:
      - {eval_time: 30s, expr: &GantryGroupMissing 'count by (node_id) (ALERTS{alertname="GantryGroupMissing", alertstate="firing"})'}
      - {eval_time: 2m, expr: *GantryGroupMissing, exp_samples: [{labels: '{node_id="a"}', value: 1}]}

  - name: GantryGroupCannotWrite
    interval: 30s
    input_series:
      - series: 'gantry_writable{cluster="c", node_id="a", instance="a1"}'
        values: 1 0x10
      - series: 'gantry_writable{cluster="c", node_id="b", instance="b1"}'
        values: 1 0x10
      - series: 'gantry_writable{cluster="c", node_id="b", instance="b2"}'
        values: 0 0 1x10
      # All nodes of "dead" die after three minutes, and their series with them.
      - series: 'gantry_writable{cluster="c", node_id="dead", instance="d1"}'
        values: 1x5 stale
      - series: 'gantry_nameserver_group_has_master{cluster="c", node_id="dead", instance="n1"}'
        values: 1x5 0x5
    promql_expr_test:
      - {eval_time: 30s, expr: &GantryGroupCannotWrite 'count by (node_id, instance) (ALERTS{alertname="GantryGroupCannotWrite", alertstate="firing"})'}
      - {eval_time: 2m, expr: *GantryGroupCannotWrite, exp_samples: [{labels: '{node_id="a"}', value: 1}]}
      - {eval_time: 4m, expr: *GantryGroupCannotWrite, exp_samples: [{labels: '{node_id="a"}', value: 1}, {labels: '{node_id="dead"}', value: 1}]}

  - name: GantryUnhealthy
    interval: 30s
    input_series:
      - series: 'gantry_healthy{cluster="c", node_id="a", instance="a1"}'
        values: 0x10
      - series: 'gantry_healthy{cluster="c", node_id="b", instance="b1"}'
        values: 0 0 1x10
    promql_expr_test:
      - {eval_time: 1m, expr: &GantryUnhealthy 'count by (node_id, instance) (ALERTS{alertname="GantryUnhealthy", alertstate="firing"})'}
      - {eval_time: 3m, expr: *GantryUnhealthy, exp_samples: [{labels: '{node_id="a", instance="a1"}', value: 1}]}

  - name: GantryReplicaOutOfSync
    interval: 30s
    input_series:
      - series: 'gantry_in_sync_replicas{cluster="c", node_id="a", instance="a2"}'
        values: 3 3 stale
      - series: 'gantry_in_sync_replicas{cluster="c", node_id="a", instance="a1"}'
        values: _ _ 2x20
      - series: 'gantry_in_sync_replicas{cluster="c", node_id="b", instance="b1"}'
        values: 2x22
    promql_expr_test:
      - {eval_time: 4m, expr: &GantryReplicaOutOfSync 'count by (node_id, instance) (ALERTS{alertname="GantryReplicaOutOfSync", alertstate="firing"})'}
      - {eval_time: 8m, expr: *GantryReplicaOutOfSync, exp_samples: [{labels: '{node_id="a", instance="a1"}', value: 1}]}

  - name: GantryReplicaLagging
    interval: 30s
    input_series:
      - series: 'gantry_replica_lag_bytes{cluster="c", node_id="a", instance="a1"}'
        values: 300000000x20
      - series: 'gantry_replica_lag_bytes{cluster="c", node_id="b", instance="b1"}'
        values: 200000000x20
    promql_expr_test:
      - {eval_time: 4m, expr: &GantryReplicaLagging 'count by (node_id, instance) (ALERTS{alertname="GantryReplicaLagging", alertstate="firing"})'}
      - {eval_time: 6m, expr: *GantryReplicaLagging, exp_samples: [{labels: '{node_id="a", instance="a1"}', value: 1}]}

  - name: GantryFrequentElections
    interval: 30s
    input_series:
      - series: 'gantry_elections_total{cluster="c", node_id="a", instance="a1"}'
        values: 0x30 1 2 3 4 4
      - series: 'gantry_elections_total{cluster="c", node_id="b", instance="b1"}'
        values: 0x30 1 1 2 2 2
    promql_expr_test:
      - {eval_time: 16m, expr: &GantryFrequentElections 'count by (node_id, instance) (ALERTS{alertname="GantryFrequentElections", alertstate="firing"})'}
      - {eval_time: 17m30s, expr: *GantryFrequentElections, exp_samples: [{labels: '{node_id="a"}', value: 1}]}

  - name: GantrySendsFailing
    interval: 30s
    input_series:
      - series: 'rocketmq_rpc_latency_milliseconds_count{cluster="c", node_id="a", instance="a1", request_code="send_message_v2", response_code="success"}'
        values: 0+90x20
      - series: 'rocketmq_rpc_latency_milliseconds_count{cluster="c", node_id="b", instance="b1", request_code="send_message_v2", response_code="success"}'
        values: 0+99x20
      - series: 'rocketmq_rpc_latency_milliseconds_count{cluster="c", node_id="a", instance="a1", request_code="send_message_v2", response_code="service_not_available"}'
        values: 0+10x20
      - series: 'rocketmq_rpc_latency_milliseconds_count{cluster="c", node_id="b", instance="b1", request_code="send_message_v2", response_code="service_not_available"}'
        values: 0+1x20
    promql_expr_test:
      - {eval_time: 4m, expr: &GantrySendsFailing 'count by (node_id, instance) (ALERTS{alertname="GantrySendsFailing", alertstate="firing"})'}
      - {eval_time: 8m, expr: *GantrySendsFailing, exp_samples: [{labels: '{node_id="a"}', value: 1}]}

  - name: GantrySlowSyncs
    interval: 30s
    input_series:
      - series: 'gantry_sync_duration_seconds_bucket{cluster="c", node_id="a", instance="a1", le="0.25"}'
        values: 0+90x30
      - series: 'gantry_sync_duration_seconds_bucket{cluster="c", node_id="b", instance="b1", le="0.25"}'
        values: 0+100x30
      - series: 'gantry_sync_duration_seconds_bucket{cluster="c", node_id="a", instance="a1", le="1"}'
        values: 0+100x30
      - series: 'gantry_sync_duration_seconds_bucket{cluster="c", node_id="b", instance="b1", le="1"}'
        values: 0+100x30
      - series: 'gantry_sync_duration_seconds_bucket{cluster="c", node_id="a", instance="a1", le="+Inf"}'
        values: 0+100x30
      - series: 'gantry_sync_duration_seconds_bucket{cluster="c", node_id="b", instance="b1", le="+Inf"}'
        values: 0+100x30
    promql_expr_test:
      - {eval_time: 9m, expr: &GantrySlowSyncs 'count by (node_id, instance) (ALERTS{alertname="GantrySlowSyncs", alertstate="firing"})'}
      - {eval_time: 12m, expr: *GantrySlowSyncs, exp_samples: [{labels: '{node_id="a", instance="a1"}', value: 1}]}

  - name: GantryDiskFilling
    interval: 30s
    input_series:
      - series: 'gantry_disk_free_bytes{cluster="c", node_id="a", instance="a1"}'
        values: 19x20
      - series: 'gantry_disk_free_bytes{cluster="c", node_id="b", instance="b1"}'
        values: 21x20
      - series: 'gantry_disk_size_bytes{cluster="c", node_id="a", instance="a1"}'
        values: 100x20
      - series: 'gantry_disk_size_bytes{cluster="c", node_id="b", instance="b1"}'
        values: 100x20
    promql_expr_test:
      - {eval_time: 4m, expr: &GantryDiskFilling 'count by (node_id, instance) (ALERTS{alertname="GantryDiskFilling", alertstate="firing"})'}
      - {eval_time: 6m, expr: *GantryDiskFilling, exp_samples: [{labels: '{node_id="a", instance="a1"}', value: 1}]}

  - name: GantryDiskFullSoon
    interval: 30s
    input_series:
      - series: 'gantry_disk_full_in_seconds{cluster="c", node_id="a", instance="a1"}'
        values: 21000x30
      - series: 'gantry_disk_full_in_seconds{cluster="c", node_id="b", instance="b1"}'
        values: 22000x30
    promql_expr_test:
      - {eval_time: 9m, expr: &GantryDiskFullSoon 'count by (node_id, instance) (ALERTS{alertname="GantryDiskFullSoon", alertstate="firing"})'}
      - {eval_time: 11m, expr: *GantryDiskFullSoon, exp_samples: [{labels: '{node_id="a", instance="a1"}', value: 1}]}

  - name: GantryArchiveFailing
    interval: 30s
    input_series:
      - series: 'gantry_archive_healthy{instance="a:1"}'
        values: 1x2 0x10
      - series: 'gantry_archive_trouble{instance="a:1", cause="HTTP 403 AccessDenied"}'
        values: _x3 1x10
    alert_rule_test:
      - {eval_time: 3m, alertname: GantryArchiveFailing}
      - eval_time: 4m
        alertname: GantryArchiveFailing
        exp_alerts:
          - exp_labels: {severity: critical, instance: "a:1"}
            exp_annotations:
              summary: "The archive of a:1 fails, or is behind"
              description: "HTTP 403 AccessDenied. The log grows meanwhile."

  - name: GantryMessagesDeletedEarly
    interval: 30s
    input_series:
      - series: 'gantry_segments_deleted_early_total{cluster="c", node_id="a", instance="a1"}'
        values: 0x4 1x4
      - series: 'gantry_segments_deleted_early_total{cluster="c", node_id="b", instance="b1"}'
        values: 3x9
    promql_expr_test:
      - {eval_time: 1m, expr: &GantryMessagesDeletedEarly 'count by (node_id, instance) (ALERTS{alertname="GantryMessagesDeletedEarly", alertstate="firing"})'}
      - {eval_time: 4m, expr: *GantryMessagesDeletedEarly, exp_samples: [{labels: '{node_id="a", instance="a1"}', value: 1}]}

  - name: GantryLogDamaged
    interval: 30s
    input_series:
      - series: 'gantry_damages_unmended{cluster="c", node_id="a", instance="a1"}'
        values: 1x10
      - series: 'gantry_damages_unmended{cluster="c", node_id="b", instance="b1"}'
        values: 1 1 0x10
    promql_expr_test:
      - {eval_time: 1m, expr: &GantryLogDamaged 'count by (node_id, instance) (ALERTS{alertname="GantryLogDamaged", alertstate="firing"})'}
      - {eval_time: 3m, expr: *GantryLogDamaged, exp_samples: [{labels: '{node_id="a", instance="a1"}', value: 1}]}

  - name: GantryLogRepaired
    interval: 30s
    input_series:
      - series: 'gantry_repairs_total{cluster="c", node_id="a", instance="a1"}'
        values: 0x4 1x4
      - series: 'gantry_repairs_total{cluster="c", node_id="b", instance="b1"}'
        values: 3x9
    promql_expr_test:
      - {eval_time: 1m, expr: &GantryLogRepaired 'count by (node_id, instance) (ALERTS{alertname="GantryLogRepaired", alertstate="firing"})'}
      - {eval_time: 4m, expr: *GantryLogRepaired, exp_samples: [{labels: '{node_id="a", instance="a1"}', value: 1}]}

  - name: GantryClocksDiffer
    interval: 30s
    input_series:
      - series: 'gantry_clock_difference_seconds{cluster="c", node_id="a", instance="a1"}'
        values: 86400x10
      - series: 'gantry_clock_difference_seconds{cluster="c", node_id="b", instance="b1"}'
        values: 90 1x10
    promql_expr_test:
      - {eval_time: 1m, expr: &GantryClocksDiffer 'count by (node_id, instance) (ALERTS{alertname="GantryClocksDiffer", alertstate="firing"})'}
      - {eval_time: 3m, expr: *GantryClocksDiffer, exp_samples: [{labels: '{node_id="a", instance="a1"}', value: 1}]}

  - name: GantryConsumerStalled
    interval: 30s
    input_series:
      - series: 'rocketmq_consumer_lag_latency_milliseconds{consumer_group="g", topic="t"}'
        values: 0+30000x60
    promql_expr_test:
      - {eval_time: 19m, expr: &GantryConsumerStalled 'count by (node_id, instance) (ALERTS{alertname="GantryConsumerStalled", alertstate="firing"})'}
      - {eval_time: 22m, expr: *GantryConsumerStalled, exp_samples: [{labels: '{}', value: 1}]}

  - name: GantryDeadLetters
    interval: 30s
    input_series:
      - series: 'gantry_dead_letters{consumer_group="g"}'
        values: 0x4 2x20
    promql_expr_test:
      - {eval_time: 5m, expr: &GantryDeadLetters 'count by (node_id, instance) (ALERTS{alertname="GantryDeadLetters", alertstate="firing"})'}
      - {eval_time: 9m, expr: *GantryDeadLetters, exp_samples: [{labels: '{}', value: 1}]}

  - name: GantrySubscriptionConflict
    interval: 30s
    input_series:
      - series: 'gantry_subscription_conflicts{consumer_group="g"}'
        values: 1x6 0x2 1x30
    promql_expr_test:
      - {eval_time: 12m, expr: &GantrySubscriptionConflict 'count by (node_id, instance) (ALERTS{alertname="GantrySubscriptionConflict", alertstate="firing"})'}
      - {eval_time: 16m, expr: *GantrySubscriptionConflict, exp_samples: [{labels: '{}', value: 1}]}

  - name: GantryTransactionUndecided
    interval: 30s
    input_series:
      - series: 'gantry_transactions_oldest_seconds{node_id="a"}'
        values: 0+30x30
    promql_expr_test:
      - {eval_time: 10m, expr: &GantryTransactionUndecided 'count by (node_id, instance) (ALERTS{alertname="GantryTransactionUndecided", alertstate="firing"})'}
      - {eval_time: 13m, expr: *GantryTransactionUndecided, exp_samples: [{labels: '{node_id="a"}', value: 1}]}

  - name: GantryTransactionsGivenUp
    interval: 30s
    input_series:
      - series: 'gantry_transactions_given_up{node_id="a"}'
        values: 0x4 1x10
    promql_expr_test:
      - {eval_time: 2m, expr: &GantryTransactionsGivenUp 'count by (node_id, instance) (ALERTS{alertname="GantryTransactionsGivenUp", alertstate="firing"})'}
      - {eval_time: 5m, expr: *GantryTransactionsGivenUp, exp_samples: [{labels: '{node_id="a"}', value: 1}]}
