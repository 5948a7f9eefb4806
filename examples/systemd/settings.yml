# Every key is in docs/settings.md. After a change:
#   nozzle-sidecar check --probe --config /etc/nozzle-sidecar/settings.yml
#   systemctl reload nozzle-sidecar

sources:
  # nozzle-sidecar.socket opens these three. To remove or move one, change that unit too.
  - unix:///run/nozzle-sidecar/log.sock
  - udp://127.0.0.1:514
  - tcp://127.0.0.1:514

  #- file:///var/log/apps/*/*.log

  # Set FIREHOSE_CLIENT_ID and FIREHOSE_CLIENT_SECRET in /etc/nozzle-sidecar/environment.
  #- https://api.sys.example.com?subscription=nozzle-sidecar

destinations:
  # Put your aggregator here. A backlog follows the name when the address changes.
  - name: aggregator
    url: tcp://logs.example.com:514
    #fallback: tcp://spare.example.com:514

queue:
  size: 1GiB

#metrics: 127.0.0.1:9514
#webhooks: [http://alertmanager.example.com:9093/api/v2/alerts]
