# Severity: critical if messages are lost or not moving, and warning if they are at risk.
groups:
  - name: nozzle-sidecar
    rules:
      # The kinds raised in the last ten minutes. increase() alone misses those before a sidecar's first scrape.
      - record: kind:nozzle_alerts:recent
        expr: >-
          increase(nozzle_alerts_total[10m]) > 0
          or (nozzle_alerts_total > 0 and ignoring (kind) nozzle_uptime_seconds < 600)

      - alert: NozzleTruncatingBuffer
        expr: kind:nozzle_alerts:recent{kind="truncating_buffer"}
        labels: {severity: critical}
        annotations:
          summary: 'Doppler dropped messages because {{ $labels.instance }} read too slowly.'
          runbook_url: docs/alerts.md#truncating_buffer

      - alert: NozzlePolicyViolation
        expr: kind:nozzle_alerts:recent{kind="policy_violation"}
        labels: {severity: critical}
        annotations:
          summary: 'The Firehose closed the connection of {{ $labels.instance }} with 1008.'
          runbook_url: docs/alerts.md#policy_violation

      - alert: NozzleSlowConsumer
        expr: kind:nozzle_alerts:recent{kind="slow_consumer"}
        labels: {severity: critical}
        annotations:
          summary: 'The Traffic Controller cut off {{ $labels.instance }} or another slow consumer.'
          runbook_url: docs/alerts.md#slow_consumer

      - alert: NozzlePlatformDrop
        expr: kind:nozzle_alerts:recent{kind="platform_drop"}
        labels: {severity: warning}
        annotations:
          summary: 'Doppler or the Reverse Log Proxy dropped envelopes, as seen by {{ $labels.instance }}.'
          runbook_url: docs/alerts.md#platform_drop

      - alert: NozzleLagging
        expr: kind:nozzle_alerts:recent{kind="lagging"}
        labels: {severity: warning}
        annotations:
          summary: 'The Firehose sends faster than {{ $labels.instance }} can queue.'
          runbook_url: docs/alerts.md#lagging

      - alert: NozzleBufferOverflow
        expr: kind:nozzle_alerts:recent{kind="buffer_overflow"}
        labels: {severity: critical}
        annotations:
          summary: 'The Firehose buffer of {{ $labels.instance }} was full and dropped envelopes.'
          runbook_url: docs/alerts.md#buffer_overflow

      - alert: NozzleDisconnected
        expr: nozzle_source_up == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} cannot read {{ $labels.source }}.'
          runbook_url: docs/alerts.md#disconnected

      - alert: NozzleDestinationDown
        expr: nozzle_destination_up == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.instance }} cannot deliver to {{ $labels.destination }}.'
          runbook_url: docs/alerts.md#destination_down

      - alert: NozzleOnFallback
        expr: >-
          nozzle_alerts_active{kind="destination_down"} > 0
          unless ignoring (kind, destination) nozzle_destination_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'A fallback is standing in for an aggregator of {{ $labels.instance }}.'
          runbook_url: docs/alerts.md#destination_down

      - alert: NozzleQueueFilling
        expr: nozzle_alerts_active{kind="queue_filling"} > 0
        labels: {severity: warning}
        annotations:
          summary: 'The queue of {{ $labels.instance }} is filling.'
          runbook_url: docs/alerts.md#queue_filling

      # Expiry is asked for in the settings, and the Firehose buffer has its own rule.
      - alert: NozzleQueueOverflow
        expr: increase(nozzle_dropped_total{reason!~"expired|firehose_buffer"}[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.instance }} lost messages for {{ $labels.destination }} ({{ $labels.reason }}).'
          runbook_url: docs/alerts.md#queue_overflow

      - alert: NozzleSidecarDown
        expr: up{job="nozzle-sidecar"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.instance }} does not answer Prometheus.'
          runbook_url: docs/alerts.md#sidecar-down

      - alert: NozzleSidecarUnhealthy
        expr: nozzle_healthy == 0 unless ignoring (destination) nozzle_destination_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.instance }} is running but not doing its job.'
          runbook_url: docs/alerts.md#sidecar-unhealthy

      - alert: NozzleDeliveryLate
        expr: nozzle_queue_oldest_age_seconds > 300 and nozzle_destination_up == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'Messages from {{ $labels.instance }} reach {{ $labels.destination }} over five minutes late.'
          runbook_url: docs/alerts.md#delivery-late

      - alert: NozzleReloadRefused
        expr: nozzle_reload_refused == 1
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} refused its new settings and runs on the old ones.'
          runbook_url: docs/alerts.md#reload-refused
