# Every optional part of the chart. make lint-chart renders it, and TestKubernetesChart runs it.
resources:
  requests: {cpu: 50m, memory: 256Mi}
protocols: {mqtt: true, stomp: true, webMQTT: true, webSTOMP: true, origins: ["https://shop.example"]}
tls:
  secretName: tls
serviceMonitor:
  enabled: true
  labels: {release: prometheus}
prometheusRule:
  enabled: true
networkPolicy:
  enabled: true
backup:
  enabled: true
  claimName: backups
env:
  - {name: WARREN_MAX_MESSAGE_SIZE, value: 1MiB}
