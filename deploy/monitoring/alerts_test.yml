# For promtool test rules: the rules that do more than compare a gauge.
rule_files: [alerts.yml]
tests:
  - name: damage found at a start is reported for an hour
    interval: 1m
    input_series:
      - {series: 'warren_damage_found_total{instance="a", part="log"}', values: 1x90}
      - {series: 'warren_damage_found_total{instance="a", part="metadata"}', values: 0x90}
      - {series: 'rabbitmq_erlang_uptime_seconds{instance="a"}', values: 0+60x90}
    alert_rule_test:
      - alertname: WarrenDamageFound
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, part: log}
            exp_annotations: {summary: a found damage in its log. Check its disk.}
      - {alertname: WarrenDamageFound, eval_time: 70m}

  - name: only drops that nobody asked for are reported
    interval: 1m
    input_series:
      - {series: 'warren_messages_dropped_total{instance="a", reason="purged"}', values: 0+5x10}
      - {series: 'warren_messages_dropped_total{instance="a", reason="maxlen"}', values: 0+5x10}
    alert_rule_test:
      - alertname: WarrenMessagesDropped
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, reason: maxlen}
            exp_annotations: {summary: "Queues led by a are dropping messages: maxlen."}

  - name: a disk is reported hours before it is full
    interval: 1m
    input_series:
      - {series: 'rabbitmq_disk_space_available_bytes{instance="a"}', values: 1000-5x30}
      - {series: 'rabbitmq_disk_space_available_bytes{instance="b"}', values: 1000-1x30}
      - {series: 'rabbitmq_disk_space_available_limit_bytes{instance="a"}', values: 100x30}
      - {series: 'rabbitmq_disk_space_available_limit_bytes{instance="b"}', values: 100x30}
    alert_rule_test:
      - alertname: WarrenDiskFilling
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: At this rate the disk of a is full within four hours.}
