# Prometheus's alerting rules for Warren. docs/alerts.md says what to do about each. The scrape job may have any name.
# A rule about a queue or the whole cluster drops the labels that differ from node to node, among them those that scraping by annotation adds.
groups:
  - name: warren
    rules:
      # A target is a node if it has lately served Warren's metrics. One that never has is known by its job or its pod's label.
      - alert: WarrenNodeDown
        expr: >-
          up == 0 and (last_over_time(warren_leased[7d]) or up{job="warren"} or up{app_kubernetes_io_name="warren"})
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."

      # With every node gone no other rule has data, and a pod that is gone is not even a target that is down.
      - alert: WarrenClusterDown
        expr: count by (job, namespace) (last_over_time(warren_leased[1d])) unless count by (job, namespace) (warren_leased)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No node of the job {{ $labels.job }} can be scraped. The cluster may be down."

      - alert: WarrenPeerUnreachable
        expr: rabbitmq_unreachable_cluster_peers_count > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not hear {{ $value }} of its peers. One more failure may stop queues."

      - alert: WarrenNoMajority
        expr: warren_leased == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is out of touch with a majority, and serves no client."

      # Every node counts the whole cluster's queues. The minimum ignores a node that is only cut off from the others.
      - alert: WarrenQueuesUnavailable
        expr: >-
          min without (instance, pod, node, statefulset_kubernetes_io_pod_name, apps_kubernetes_io_pod_index, controller_revision_hash)
          (warren_queues_unavailable) > 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "Queues without a majority, which take and deliver nothing: {{ $value }}. warren ctl list_stopped_queues says what to do."

      - alert: WarrenMemoryAlarm
        expr: rabbitmq_alarms_memory_used_watermark == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is short of memory. Publishers are blocked on every node."

      - alert: WarrenDiskAlarm
        expr: rabbitmq_alarms_free_disk_space_watermark == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is short of disk space. Publishers are blocked on every node."

      - alert: WarrenDiskFilling
        expr: predict_linear(rabbitmq_disk_space_available_bytes[30m], 4 * 3600) < rabbitmq_disk_space_available_limit_bytes
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "At this rate the disk of {{ $labels.instance }} is full within four hours."

      - alert: WarrenSlowDisk
        expr: histogram_quantile(0.99, rate(warren_fsync_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Syncs on {{ $labels.instance }} take up to {{ $value | humanizeDuration }}, and confirms wait for them."

      - alert: WarrenDamageUnrepaired
        expr: warren_damage_unrepaired > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has damaged data that it has not been able to repair."

      # Damage that is found at a start is in a counter's first sample, where increase does not see it.
      - alert: WarrenDamageFound
        expr: >-
          increase(warren_damage_found_total[1h]) > 0
          or warren_damage_found_total > 0 and ignoring (part) rabbitmq_erlang_uptime_seconds < 3600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} found damage in its {{ $labels.part }}. Check its disk."

      # The upgraded nodes raise this, so it fires even if the node that is behind is down.
      - alert: WarrenUpgradeUnfinished
        expr: >-
          max without (instance, pod, node, statefulset_kubernetes_io_pod_name, apps_kubernetes_io_pod_index, controller_revision_hash)
          (warren_node_feature_level) >
          max without (instance, pod, node, statefulset_kubernetes_io_pod_name, apps_kubernetes_io_pod_index, controller_revision_hash)
          (warren_cluster_feature_level)
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: "Some nodes have known feature level {{ $value }} for a day, but not all. warren ctl cluster_status names those to upgrade."

      # A certificate of a few days is always near its end, so these two also go by the share of its life that is left.
      - alert: WarrenCertificateExpiring
        expr: >-
          warren_certificate_not_after_timestamp_seconds - time()
          < clamp_max((warren_certificate_not_after_timestamp_seconds - warren_certificate_not_before_timestamp_seconds) / 4, 14 * 86400)
        for: 10m
        labels: {severity: warning}
        annotations: &certificate
          summary: >-
            The {{ $labels.use }} certificate {{ $labels.subject }} of {{ $labels.instance }}
            {{ if gt $value 0.0 }}expires in {{ $value | humanizeDuration }}{{ else }}has expired{{ end }}.

      - alert: WarrenCertificateLastDay
        expr: >-
          warren_certificate_not_after_timestamp_seconds - time()
          < clamp_max((warren_certificate_not_after_timestamp_seconds - warren_certificate_not_before_timestamp_seconds) / 10, 86400)
        labels: {severity: critical}
        annotations: *certificate

      - alert: WarrenSecretChangeUnfinished
        expr: warren_accepts_second_secret == 1
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has accepted two cluster secrets for a day. warren ctl check_cluster_secret shows them."

      - alert: WarrenMessagesDropped
        expr: >-
          increase(warren_messages_dropped_total{reason!~"purged|duplicate|expired|rejected"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Queues led by {{ $labels.instance }} are dropping messages: {{ $labels.reason }}."

      # Without the instance, so that a change of leader does not start the wait again.
      - alert: WarrenMessagesParked
        expr: >-
          max without (instance, pod, node, statefulset_kubernetes_io_pod_name, apps_kubernetes_io_pod_index, controller_revision_hash)
          (warren_queue_messages_parked) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.queue }} in {{ $labels.vhost }} has {{ $value }} parked messages: {{ $labels.reason }}. warren ctl diagnose_queue says what to do."

      # An ID is overdue from its first check on, so this waits for the application to answer a few.
      - alert: WarrenPreparedMessagesOverdue
        expr: >-
          max without (instance, pod, node, statefulset_kubernetes_io_pod_name, apps_kubernetes_io_pod_index, controller_revision_hash)
          (warren_vhost_prepared_ids_overdue) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} IDs of prepared messages in {{ $labels.vhost }} are overdue for a decision. warren ctl list_prepared shows them."

      - alert: WarrenRetainedMessagesGaveWay
        expr: increase(warren_retained_gave_way_total[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Queues led by {{ $labels.instance }} have dropped retained messages early, because the disk of one of their nodes is nearly full."

      - alert: WarrenLoginSourceFailing
        expr: warren_login_source_failing == 1 and ignoring (outcome) increase(warren_login_source_calls_total{outcome="failed"}[5m]) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} gets no answer from the login source {{ $labels.source }}, and lets nobody in by it."

      - alert: WarrenMessagesUnroutable
        expr: increase(rabbitmq_global_messages_unroutable_dropped_total[10m]) > 0
        labels: {severity: info}
        annotations:
          summary: "Messages published through {{ $labels.instance }} reach no queue."

      # Delay queues and dead-letter queues have no such series.
      - alert: WarrenQueueBehind
        expr: >-
          max without (instance, pod, node, statefulset_kubernetes_io_pod_name, apps_kubernetes_io_pod_index, controller_revision_hash)
          (warren_queue_backlog_age_seconds) > 900
        for: 5m
        labels: {severity: info}
        annotations:
          summary: "The oldest message of {{ $labels.queue }} in {{ $labels.vhost }} has waited {{ $value | humanizeDuration }}."

      # Without the instance, so that a link that moves does not start the wait again. A paused link has no such series.
      - alert: WarrenLinkDown
        expr: >-
          max without (instance, pod, node, statefulset_kubernetes_io_pod_name, apps_kubernetes_io_pod_index, controller_revision_hash)
          (warren_link_up) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.kind }} {{ $labels.link }} in {{ $labels.vhost }} is not carrying messages. warren ctl list_links says why."

      # A federated queue leaves messages upstream for as long as nobody here wants them.
      - alert: WarrenLinkBehind
        expr: >-
          max without (instance, pod, node, statefulset_kubernetes_io_pod_name, apps_kubernetes_io_pod_index, controller_revision_hash)
          (warren_link_lag_seconds{kind!="federated-queue"}) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.kind }} {{ $labels.link }} in {{ $labels.vhost }} is {{ $value | humanizeDuration }} behind its source."
