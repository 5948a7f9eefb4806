releases:
  - name: nozzle-sidecar
    version: 0.1.0

addons:
  - name: nozzle-sidecar
    # These deployments must have the job bpm on every VM, as cf-deployment does, and not syslog_forwarder.
    include:
      deployments: [cf]
    exclude:
      stemcell: [{os: windows2019}]
    jobs:
      - name: nozzle-sidecar
        release: nozzle-sidecar
        properties:
          syslog:
            address: ((syslog_address))
            port: ((syslog_port))
            transport: tcp
