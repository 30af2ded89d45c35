# For promtool test rules. Every alert needs a case in which it fires, and one in which it does not.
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

  - name: damage found while a node runs is reported for an hour
    interval: 1m
    input_series:
      - {series: 'warren_damage_found_total{instance="a", part="log"}', values: 0x9 1x70}
      - {series: 'rabbitmq_erlang_uptime_seconds{instance="a"}', values: 86400+60x80}
    alert_rule_test:
      - {alertname: WarrenDamageFound, eval_time: 9m}
      - alertname: WarrenDamageFound
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, part: log}
            exp_annotations: {summary: a found damage in its log. Check its disk.}
      - {alertname: WarrenDamageFound, eval_time: 75m}

  - name: damage is reported if ten minutes do not repair it
    interval: 1m
    input_series:
      - {series: 'warren_damage_unrepaired{instance="a"}', values: 1x12 0x3}
      - {series: 'warren_damage_unrepaired{instance="repaired"}', values: 2x5 0x10}
    alert_rule_test:
      - {alertname: WarrenDamageUnrepaired, eval_time: 9m}
      - alertname: WarrenDamageUnrepaired
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: a has damaged data that it has not been able to repair.}
      - {alertname: WarrenDamageUnrepaired, eval_time: 14m}

  - name: a node that is down is reported under any job, but no other target and no quick restart
    interval: 1m
    input_series:
      - {series: 'up{job="pods", instance="seen"}', values: 1x4 0x600}
      - {series: 'warren_leased{job="pods", instance="seen"}', values: 1x4 stale}
      - {series: 'up{job="pods", instance="restarted"}', values: 1x4 0 1x600}
      - {series: 'warren_leased{job="pods", instance="restarted"}', values: 1x4 stale 1x600}
      - {series: 'up{job="pods", instance="database"}', values: 0x605}
      - {series: 'up{job="pods", instance="labelled", app_kubernetes_io_name="warren"}', values: _x5 0x600}
      - {series: 'up{job="warren", instance="named"}', values: _x5 0x600}
    alert_rule_test:
      - {alertname: WarrenNodeDown, eval_time: 6m}
      - alertname: WarrenNodeDown
        eval_time: 8m
        exp_alerts: &nodes-down
          - exp_labels: {severity: warning, job: pods, instance: seen}
            exp_annotations: {summary: seen cannot be scraped.}
          - exp_labels: {severity: warning, job: pods, instance: labelled, app_kubernetes_io_name: warren}
            exp_annotations: {summary: labelled cannot be scraped.}
          - exp_labels: {severity: warning, job: warren, instance: named}
            exp_annotations: {summary: named cannot be scraped.}
      - {alertname: WarrenNodeDown, eval_time: 10h, exp_alerts: *nodes-down}

  - name: a cluster is down while none of its nodes is scraped, whatever other clusters do
    interval: 1m
    input_series:
      - {series: 'warren_leased{job="pods", namespace="shop", instance="a"}', values: 1x2 stale}
      - {series: 'warren_leased{job="pods", namespace="shop", instance="b"}', values: 1x9 stale}
      - {series: 'warren_leased{job="pods", namespace="shop", instance="moved"}', values: _x15 0x5}
      - {series: 'warren_leased{job="pods", namespace="other", instance="c"}', values: 1x20}
    alert_rule_test:
      - {alertname: WarrenClusterDown, eval_time: 9m}
      - alertname: WarrenClusterDown
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical, job: pods, namespace: shop}
            exp_annotations: {summary: No node of the job pods can be scraped. The cluster may be down.}
      - {alertname: WarrenClusterDown, eval_time: 16m}

  - name: a missing peer and a lost majority are reported, unless they are as brief as a restart
    interval: 1m
    input_series:
      - {series: 'rabbitmq_unreachable_cluster_peers_count{instance="a"}', values: 0 1 0 2x4 0}
      - {series: 'warren_leased{instance="a"}', values: 1 0 1 0x4 1}
    alert_rule_test:
      - {alertname: WarrenPeerUnreachable, eval_time: 1m}
      - {alertname: WarrenNoMajority, eval_time: 1m}
      - alertname: WarrenPeerUnreachable
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a does not hear 2 of its peers. One more failure may stop queues.}
      - alertname: WarrenNoMajority
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "a is out of touch with a majority, and serves no client."}
      - {alertname: WarrenPeerUnreachable, eval_time: 8m}
      - {alertname: WarrenNoMajority, eval_time: 8m}

  - name: a disk alarm is reported at once, and a memory alarm after a minute
    interval: 1m
    input_series:
      - {series: 'rabbitmq_alarms_free_disk_space_watermark{instance="a"}', values: 0 1 1 0}
      - {series: 'rabbitmq_alarms_memory_used_watermark{instance="b"}', values: 0 1 1 0}
    alert_rule_test:
      - alertname: WarrenDiskAlarm
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: a is short of disk space. Publishers are blocked on every node.}
      - {alertname: WarrenMemoryAlarm, eval_time: 1m}
      - alertname: WarrenMemoryAlarm
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: b}
            exp_annotations: {summary: b is short of memory. Publishers are blocked on every node.}
      - {alertname: WarrenDiskAlarm, eval_time: 3m}
      - {alertname: WarrenMemoryAlarm, eval_time: 3m}

  - name: a disk is slow if its syncs stay slow, and not if it is quick or idle
    interval: 1m
    input_series:
      - {series: 'warren_fsync_duration_seconds_bucket{instance="a", le="0.1"}', values: 0x20}
      - {series: 'warren_fsync_duration_seconds_bucket{instance="a", le="0.5"}', values: 0+60x20}
      - {series: 'warren_fsync_duration_seconds_bucket{instance="a", le="+Inf"}', values: 0+60x20}
      - {series: 'warren_fsync_duration_seconds_bucket{instance="quick", le="0.1"}', values: 0+60x20}
      - {series: 'warren_fsync_duration_seconds_bucket{instance="quick", le="+Inf"}', values: 0+60x20}
      - {series: 'warren_fsync_duration_seconds_bucket{instance="idle", le="0.5"}', values: 0x20}
      - {series: 'warren_fsync_duration_seconds_bucket{instance="idle", le="+Inf"}', values: 7x20}
    alert_rule_test:
      - {alertname: WarrenSlowDisk, eval_time: 9m}
      - alertname: WarrenSlowDisk
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "Syncs on a take up to 496ms, and confirms wait for them."}

  # The test's clock starts at 0. The certificate lasts 90 days, has 14 days and an hour left, and is renewed after three hours.
  - name: a certificate is reported in its last two weeks until it is renewed, unless it is meant to be short-lived
    interval: 1m
    input_series:
      - {series: 'warren_certificate_not_after_timestamp_seconds{instance="a", use="server", subject="CN=mq"}', values: 1213200x179 7786800x60}
      - {series: 'warren_certificate_not_before_timestamp_seconds{instance="a", use="server", subject="CN=mq"}', values: -6562800x179 10800x60}
      - {series: 'warren_certificate_not_after_timestamp_seconds{instance="b", use="server", subject="CN=daily"}', values: 86400x240}
      - {series: 'warren_certificate_not_before_timestamp_seconds{instance="b", use="server", subject="CN=daily"}', values: 0x240}
    alert_rule_test:
      - {alertname: WarrenCertificateExpiring, eval_time: 1h}
      - alertname: WarrenCertificateExpiring
        eval_time: 2h
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, use: server, subject: CN=mq}
            exp_annotations: {summary: The server certificate CN=mq of a expires in 13d 23h 0m 0s.}
      - {alertname: WarrenCertificateLastDay, eval_time: 2h}
      - {alertname: WarrenCertificateExpiring, eval_time: 4h}

  - name: a certificate is critical on its last day and after it, and one of a day in its last tenth
    interval: 1m
    input_series:
      - {series: 'warren_certificate_not_after_timestamp_seconds{instance="a", use="client_ca", subject="CN=ca"}', values: 90000x1600}
      - {series: 'warren_certificate_not_before_timestamp_seconds{instance="a", use="client_ca", subject="CN=ca"}', values: -31536000x1600}
      - {series: 'warren_certificate_not_after_timestamp_seconds{instance="b", use="server", subject="CN=daily"}', values: 100800x1600}
      - {series: 'warren_certificate_not_before_timestamp_seconds{instance="b", use="server", subject="CN=daily"}', values: 14400x1600}
    alert_rule_test:
      - {alertname: WarrenCertificateLastDay, eval_time: 30m}
      - alertname: WarrenCertificateLastDay
        eval_time: 24h
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, use: client_ca, subject: CN=ca}
            exp_annotations: {summary: The client_ca certificate CN=ca of a expires in 1h 0m 0s.}
      - alertname: WarrenCertificateLastDay
        eval_time: 26h
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, use: client_ca, subject: CN=ca}
            exp_annotations: {summary: The client_ca certificate CN=ca of a has expired.}
          - exp_labels: {severity: critical, instance: b, use: server, subject: CN=daily}
            exp_annotations: {summary: The server certificate CN=daily of b expires in 2h 0m 0s.}

  - name: a second cluster secret is reported from the second day until it is dropped
    interval: 1m
    input_series:
      - {series: 'warren_accepts_second_secret{instance="a"}', values: 1x1560 0x60}
      - {series: 'warren_accepts_second_secret{instance="finished"}', values: 1x60 0x1560}
    alert_rule_test:
      - {alertname: WarrenSecretChangeUnfinished, eval_time: 23h}
      - alertname: WarrenSecretChangeUnfinished
        eval_time: 25h
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a has accepted two cluster secrets for a day. warren ctl check_cluster_secret shows them.}
      - {alertname: WarrenSecretChangeUnfinished, eval_time: 27h}

  - name: unroutable messages are reported for ten minutes
    interval: 1m
    input_series:
      - {series: 'rabbitmq_global_messages_unroutable_dropped_total{instance="a"}', values: 4x4 5x15}
    alert_rule_test:
      - {alertname: WarrenMessagesUnroutable, eval_time: 4m}
      - alertname: WarrenMessagesUnroutable
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: info, instance: a}
            exp_annotations: {summary: Messages published through a reach no queue.}
      - {alertname: WarrenMessagesUnroutable, eval_time: 18m}

  - name: a work queue is behind across a change of leader, and a delay queue never is
    interval: 1m
    input_series:
      - {series: 'warren_queue_backlog_age_seconds{instance="a", pod="mq-0", node="x", statefulset_kubernetes_io_pod_name="mq-0", vhost="/", queue="orders"}', values: 0+60x18 stale}
      - {series: 'warren_queue_backlog_age_seconds{instance="b", vhost="/", queue="orders"}', values: _x19 1140+60x5 stale}
      - {series: 'warren_queue_oldest_message_age_seconds{instance="a", vhost="/", queue="celery_delayed_12"}', values: 0+60x30}
    alert_rule_test:
      - {alertname: WarrenQueueBehind, eval_time: 20m}
      - alertname: WarrenQueueBehind
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: info, vhost: /, queue: orders}
            exp_annotations: {summary: The oldest message of orders in / has waited 22m 0s.}
      - {alertname: WarrenQueueBehind, eval_time: 27m}

  - name: only drops that nobody asked for are reported
    interval: 1m
    input_series:
      - {series: 'warren_messages_dropped_total{instance="a", reason="purged"}', values: 0+5x10}
      - {series: 'warren_messages_dropped_total{instance="a", reason="maxlen"}', values: 0+5x10 50x12}
    alert_rule_test:
      - {alertname: WarrenMessagesDropped, eval_time: 22m}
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

  - name: a source of logins is reported while calls to it fail
    interval: 1m
    input_series:
      - {series: 'warren_login_source_failing{instance="a", source="ldap"}', values: 1x20}
      - {series: 'warren_login_source_calls_total{instance="a", source="ldap", outcome="failed"}', values: 0+3x5 15x15}
      - {series: 'warren_login_source_failing{instance="b", source="ldap"}', values: 0x20}
      - {series: 'warren_login_source_calls_total{instance="b", source="ldap", outcome="failed"}', values: 0+1x20}
    alert_rule_test:
      - alertname: WarrenLoginSourceFailing
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, source: ldap}
            exp_annotations: {summary: "a gets no answer from the login source ldap, and lets nobody in by it."}
      - {alertname: WarrenLoginSourceFailing, eval_time: 15m}

  - name: a disk is reported hours before it is full
    interval: 1m
    input_series:
      - {series: 'rabbitmq_disk_space_available_bytes{instance="a"}', values: 1000-5x30}
      - {series: 'rabbitmq_disk_space_available_bytes{instance="b"}', values: 1000-1x30}
      - {series: 'rabbitmq_disk_space_available_limit_bytes{instance="a"}', values: 100x30}
      - {series: 'rabbitmq_disk_space_available_limit_bytes{instance="b"}', values: 100x30}
    alert_rule_test:
      - {alertname: WarrenDiskFilling, eval_time: 10m}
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
      - {series: 'warren_queues_unavailable{job="mq", instance="a", pod="mq-0", statefulset_kubernetes_io_pod_name="mq-0"}', values: 52x7 13x7 0x4}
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

  - name: a link that is down is reported though it moves, and one that reconnects is not
    interval: 15s
    input_series:
      - {series: 'warren_link_up{instance="a", vhost="/", kind="shovel", link="east"}', values: 0x4 stale}
      - {series: 'warren_link_up{instance="b", vhost="/", kind="shovel", link="east"}', values: _x5 0x7 1x4}
      - {series: 'warren_link_up{instance="a", vhost="/", kind="shovel", link="west"}', values: 1 0 0 1x14}
    alert_rule_test:
      - {alertname: WarrenLinkDown, eval_time: 1m}
      - alertname: WarrenLinkDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, vhost: /, kind: shovel, link: east}
            exp_annotations: {summary: The shovel east in / is not carrying messages. warren ctl list_links says why.}
      - {alertname: WarrenLinkDown, eval_time: 4m}

  - name: a link that stays behind is reported, unless it is a federated queue's
    interval: 1m
    input_series:
      - {series: 'warren_link_lag_seconds{instance="a", vhost="/", kind="standby", link="main"}', values: 120x7 1x3}
      - {series: 'warren_link_lag_seconds{instance="a", vhost="/", kind="federated-queue", link="west"}', values: 900x11}
    alert_rule_test:
      - {alertname: WarrenLinkBehind, eval_time: 4m}
      - alertname: WarrenLinkBehind
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, vhost: /, kind: standby, link: main}
            exp_annotations: {summary: The standby main in / is 2m 0s behind its source.}
      - {alertname: WarrenLinkBehind, eval_time: 10m}
