applications:
  - name: nozzle-sidecar
    buildpacks: [binary_buildpack]
    stack: cflinuxfs4
    # They share the stream. Run one for each Traffic Controller, and at least two.
    instances: 2
    memory: 256M
    disk_quota: 1G
    # With exec, the platform's SIGTERM reaches the sidecar and not a shell.
    command: exec ./nozzle-sidecar run --config settings.yml --metrics 0.0.0.0:$PORT
    no-route: true
    # Not /healthz: that fails while the aggregator is down, and a restart would then throw the queue away.
    health-check-type: http
    health-check-http-endpoint: /livez
    health-check-invocation-timeout: 10
    env:
      API_URL: ((api_url))
      FIREHOSE_CLIENT_ID: ((client_id))
      FIREHOSE_CLIENT_SECRET: ((client_secret))
      AGGREGATOR_URL: ((aggregator_url))
