# promtool test rules rules.test.yml
rule_files: [rules.yml]
evaluation_interval: 15s

tests:
  - name: a healthy sidecar with a past raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="nozzle-sidecar"}', values: 1x20}
      - {series: 'nozzle_healthy', values: 1x20}
      - {series: 'nozzle_uptime_seconds', values: 9000+60x20}
      - {series: 'nozzle_reload_refused', values: 0x20}
      - {series: 'nozzle_alerts_total{kind="policy_violation"}', values: 3x20}
      - {series: 'nozzle_alerts_total{kind="recovered"}', values: 0+1x20}
      - {series: 'nozzle_alerts_active{kind="queue_filling"}', values: 0x20}
      - {series: 'nozzle_source_up{source="firehose"}', values: 1x5 0 1x13}
      - {series: 'nozzle_destination_up{destination="logs"}', values: 1x20}
      - {series: 'nozzle_queue_oldest_age_seconds{destination="logs"}', values: 2x20}
      - {series: 'nozzle_dropped_total{destination="logs", reason="queue_full"}', values: 500x20}
      - {series: 'nozzle_dropped_total{destination="logs", reason="expired"}', values: 0+9x20}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[20m])', eval_time: 20m, exp_samples: []}

  - name: one event fires at once, and for ten minutes
    interval: 1m
    input_series:
      - {series: 'nozzle_alerts_total{kind="truncating_buffer"}', values: &once 0 0 1x20}
      - {series: 'nozzle_alerts_total{kind="policy_violation"}', values: *once}
      - {series: 'nozzle_alerts_total{kind="slow_consumer"}', values: *once}
      - {series: 'nozzle_alerts_total{kind="platform_drop"}', values: *once}
      - {series: 'nozzle_alerts_total{kind="lagging"}', values: *once}
      - {series: 'nozzle_alerts_total{kind="buffer_overflow"}', values: *once}
      - {series: 'nozzle_dropped_total{destination="logs", reason="firehose_buffer"}', values: *once}
      - {series: 'nozzle_dropped_total{destination="logs", reason="evicted"}', values: *once}
    promql_expr_test:
      - {expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 1m, exp_samples: []}
      - expr: *firing
        eval_time: 2m
        exp_samples: &events
          - {labels: '{alertname="NozzleTruncatingBuffer"}', value: 1}
          - {labels: '{alertname="NozzlePolicyViolation"}', value: 1}
          - {labels: '{alertname="NozzleSlowConsumer"}', value: 1}
          - {labels: '{alertname="NozzlePlatformDrop"}', value: 1}
          - {labels: '{alertname="NozzleLagging"}', value: 1}
          - {labels: '{alertname="NozzleBufferOverflow"}', value: 1}
          - {labels: '{alertname="NozzleQueueOverflow"}', value: 1}
      - {expr: *firing, eval_time: 10m, exp_samples: *events}
      - {expr: *firing, eval_time: 12m, exp_samples: []}

  - name: an event before the first scrape fires
    interval: 1m
    input_series:
      - {series: 'nozzle_alerts_total{instance="a", kind="policy_violation"}', values: 1x20}
      - {series: 'nozzle_uptime_seconds{instance="a"}', values: 10+60x20}
    alert_rule_test:
      - alertname: NozzlePolicyViolation
        eval_time: 1m
        exp_alerts:
          - exp_labels: {instance: a, kind: policy_violation, severity: critical}
            exp_annotations:
              summary: The Firehose closed the connection of a with 1008.
              runbook_url: docs/alerts.md#policy_violation
      - {alertname: NozzlePolicyViolation, eval_time: 11m, exp_alerts: []}

  - name: a dead aggregator pages once, a short restart not at all, and a slow return warns
    interval: 15s
    input_series:
      - {series: 'nozzle_destination_up{destination="logs"}', values: 1 0 0 1 0x56 1x40}
      - {series: 'nozzle_healthy', values: 1 0 0 1 0x56 1x40}
      - {series: 'nozzle_alerts_active{kind="destination_down"}', values: 0 1 1 0 1x56 0x40}
      - {series: 'nozzle_queue_oldest_age_seconds{destination="logs"}', values: 0+15x100}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[2m])', eval_time: 75s, exp_samples: []}
      - {expr: *firing, eval_time: 90s, exp_samples: &down [{labels: '{alertname="NozzleDestinationDown"}', value: 1}]}
      - {expr: *firing, eval_time: 15m, exp_samples: *down}
      - {expr: *firing, eval_time: 16m, exp_samples: []}
      - {expr: *firing, eval_time: 21m, exp_samples: [{labels: '{alertname="NozzleDeliveryLate"}', value: 1}]}

  - name: conditions that last, each on its own instance
    interval: 1m
    input_series:
      - {series: 'nozzle_source_up{instance="a", source="firehose"}', values: 0x10}
      - {series: 'nozzle_alerts_active{instance="b", kind="destination_down"}', values: 1x10}
      - {series: 'nozzle_destination_up{instance="b", destination="logs"}', values: 1x10}
      - {series: 'nozzle_alerts_active{instance="c", kind="queue_filling"}', values: 1x10}
      - {series: 'up{instance="d", job="nozzle-sidecar"}', values: 0x10}
      - {series: 'up{instance="e", job="node"}', values: 0x10}
      - {series: 'nozzle_healthy{instance="f"}', values: 0x10}
      - {series: 'nozzle_reload_refused{instance="g"}', values: 1x10}
      - {series: 'nozzle_destination_up{instance="h", destination="logs"}', values: 0x10}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="NozzleDisconnected", instance="a"}', value: 1}
          - {labels: '{alertname="NozzleOnFallback", instance="b"}', value: 1}
          - {labels: '{alertname="NozzleQueueFilling", instance="c"}', value: 1}
          - {labels: '{alertname="NozzleSidecarDown", instance="d"}', value: 1}
          - {labels: '{alertname="NozzleSidecarUnhealthy", instance="f"}', value: 1}
          - {labels: '{alertname="NozzleReloadRefused", instance="g"}', value: 1}
          - {labels: '{alertname="NozzleDestinationDown", instance="h"}', value: 1}
