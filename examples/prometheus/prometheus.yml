global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

scrape_configs:
  # The rule NozzleSidecarDown knows this name.
  - job_name: nozzle-sidecar
    static_configs:
      - targets: ['127.0.0.1:9514']
