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

  - name: parked messages are reported across a change of leader, until they are gone
    interval: 1m
    input_series:
      - {series: 'warren_queue_messages_parked{instance="a", vhost="/", queue="orders", reason="no_route"}', values: 3x2 stale}
      - {series: 'warren_queue_messages_parked{instance="b", vhost="/", queue="orders", reason="no_route"}', values: _x3 3x6 stale}
    alert_rule_test:
      - {alertname: WarrenMessagesParked, eval_time: 4m}
      - alertname: WarrenMessagesParked
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, vhost: /, queue: orders, reason: no_route}
            exp_annotations: {summary: "orders in / has 3 parked messages: no_route. warren ctl diagnose_queue says what to do."}
      - {alertname: WarrenMessagesParked, eval_time: 12m}

  - name: overdue IDs are reported across a change of leader until they are decided, unless a check soon does that
    interval: 1m
    input_series:
      - {series: 'warren_vhost_prepared_ids_overdue{instance="a", vhost="shop"}', values: 2x2 stale}
      - {series: 'warren_vhost_prepared_ids_overdue{instance="b", vhost="shop"}', values: _x3 2x6 0x5}
      - {series: 'warren_vhost_prepared_ids_overdue{instance="a", vhost="answered"}', values: 0 1 1 0 1 1 1 0x7}
    alert_rule_test:
      - {alertname: WarrenPreparedMessagesOverdue, eval_time: 4m}
      - alertname: WarrenPreparedMessagesOverdue
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, vhost: shop}
            exp_annotations: {summary: "2 IDs of prepared messages in shop are overdue for a decision. warren ctl list_prepared shows them."}
      - {alertname: WarrenPreparedMessagesOverdue, eval_time: 12m}

  - name: retained messages that gave way are reported for half an hour
    interval: 1m
    input_series:
      - {series: 'warren_retained_gave_way_total{instance="a"}', values: 0x4 900x45}
      - {series: 'warren_retained_gave_way_total{instance="b"}', values: 70x50}
    alert_rule_test:
      - {alertname: WarrenRetainedMessagesGaveWay, eval_time: 4m}
      - alertname: WarrenRetainedMessagesGaveWay
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "Queues led by a have dropped retained messages early, because the disk of one of their nodes is nearly full."}
      - {alertname: WarrenRetainedMessagesGaveWay, eval_time: 40m}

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

  - name: an upgrade is reported once, from a day after it began until it is finished
    interval: 1m
    input_series:
      - {series: 'warren_node_feature_level{job="mq", instance="a"}', values: 1x59 2x1800}
      - {series: 'warren_node_feature_level{job="mq", instance="b"}', values: 1x69 2x1790}
      - {series: 'warren_node_feature_level{job="mq", instance="c"}', values: 1x1679 2x180}
      - {series: 'warren_cluster_feature_level{job="mq", instance="a"}', values: 1x1679 2x180}
      - {series: 'warren_cluster_feature_level{job="mq", instance="b"}', values: 1x1679 2x180}
      - {series: 'warren_cluster_feature_level{job="mq", instance="c"}', values: 1x1679 2x180}
    alert_rule_test:
      - {alertname: WarrenUpgradeUnfinished, eval_time: 24h}
      - alertname: WarrenUpgradeUnfinished
        eval_time: 26h
        exp_alerts:
          - exp_labels: {severity: warning, job: mq}
            exp_annotations:
              summary: Some nodes have known feature level 2 for a day, but not all. warren ctl cluster_status names those to upgrade.
      - {alertname: WarrenUpgradeUnfinished, eval_time: 29h}

  - name: stopped queues are reported once, and not on the word of one node that is cut off
    interval: 15s
    input_series:
      - {series: 'warren_queues_unavailable{job="mq", instance="a"}', values: 52x7 13x7 0x4}
      - {series: 'warren_queues_unavailable{job="mq", instance="b"}', values: 0x7 13x7 0x4}
    alert_rule_test:
      - {alertname: WarrenQueuesUnavailable, eval_time: 2m}
      - alertname: WarrenQueuesUnavailable
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: mq}
            exp_annotations:
              summary: "Queues without a majority, which take and deliver nothing: 13. warren ctl list_stopped_queues says what to do."
      - {alertname: WarrenQueuesUnavailable, eval_time: 5m}
