name: nozzle-sidecar
