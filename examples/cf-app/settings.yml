sources:
  - url: {env: API_URL}
    subscription: nozzle-sidecar
destinations:
  - name: aggregator
    url: {env: AGGREGATOR_URL}
data_dir: data
# Within the manifest's disk_quota.
queue:
  size: 768MiB
# The platform kills an instance ten seconds after it asks it to stop.
drain_timeout: 8s
