{{- $name := include "warren.name" . }}
{{- $plain := include "warren.plain" . }}
{{- $founders := list }}
{{- range until (min .Values.replicas 3 | int) }}
{{- $founders = printf "%s-%d" $name . | append $founders }}
{{- end }}
{{- if and .Values.tls.requireClientCert (not .Values.tls.secretName) }}
{{- fail "tls.requireClientCert needs tls.secretName" }}
{{- end -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels:
    {{ include "warren.label" . }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ $name }}-peers
  # No node is ready without a majority, so none can wait for the one before it.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{ include "warren.label" . }}
  template:
    metadata:
      labels:
        {{ include "warren.label" . }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        {{- if not .Values.serviceMonitor.enabled }}
        prometheus.io/scrape: "true"
        prometheus.io/port: "15692"
        {{- end }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      # WARREN_STOP_PATIENCE and a little more. A node that can be spared stops within seconds.
      terminationGracePeriodSeconds: 3630
      {{- include "warren.pod" . | nindent 6 }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          # Without this, a drained machine would not count, and its pod would join another on one that is left.
          minDomains: {{ .Values.spread.machines }}
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector:
            matchLabels:
              {{ include "warren.label" . }}
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          {{- if .Values.spread.zones }}
          minDomains: {{ .Values.spread.zones }}
          whenUnsatisfiable: DoNotSchedule
          {{- else }}
          whenUnsatisfiable: ScheduleAnyway
          {{- end }}
          labelSelector:
            matchLabels:
              {{ include "warren.label" . }}
      containers:
        - name: warren
          {{- include "warren.container" . | nindent 10 }}
          args: [serve]
          env:
            - name: WARREN_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: WARREN_ADVERTISE_HOST
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            {{- with .Values.zoneFieldPath }}
            # Where the pod has no such field, the node has no zone. See docs/deploy.md.
            - name: WARREN_ZONE
              valueFrom:
                fieldRef: {fieldPath: {{ quote . }}}
            {{- end }}
            - {name: WARREN_DATA_DIR, value: /var/lib/warren}
            - {name: WARREN_JOIN, value: {{ $name }}-peers}
            # Leave this as it is when you scale. Other pods only join, so they can never found a second cluster.
            - {name: WARREN_FOUNDERS, value: {{ join "," $founders | quote }}}
            # A rolling update does not look at the pods that it has yet to reach, and one of those may be down.
            - {name: WARREN_STOP_PATIENCE, value: 1h}
            # It names queues with no login, so the clients' Service does not lead to it.
            - {name: WARREN_METRICS_ADDR, value: ":15692"}
            - {name: WARREN_CLUSTER_SECRET_FILE, value: /etc/warren/secrets/cluster-secret}
            - {name: WARREN_DEFAULT_USER, value: admin}
            - {name: WARREN_DEFAULT_PASS_FILE, value: /etc/warren/secrets/admin-password}
            {{- if .Values.tls.secretName }}
            - {name: WARREN_TLS_CERT_FILE, value: /etc/warren/tls/tls.crt}
            - {name: WARREN_TLS_KEY_FILE, value: /etc/warren/tls/tls.key}
            {{- end }}
            {{- if .Values.tls.requireClientCert }}
            - {name: WARREN_TLS_CLIENT_CA_FILE, value: /etc/warren/tls/ca.crt}
            - {name: WARREN_TLS_REQUIRE_CLIENT_CERT, value: "true"}
            {{- end }}
            {{- if not $plain }}
            # Only kubectl port-forward reaches these.
            - {name: WARREN_AMQP_ADDR, value: "127.0.0.1:5672"}
            - {name: WARREN_HTTP_ADDR, value: "127.0.0.1:15672"}
            {{- end }}
            {{- range $name, $port := include "warren.protocolPorts" . | fromYaml }}
            - {name: WARREN_{{ $name | upper | replace "-" "_" }}_ADDR, value: ":{{ $port }}"}
            {{- end }}
            {{- with .Values.protocols.origins }}
            - {name: WARREN_WEBSOCKET_ORIGINS, value: {{ join "," . | quote }}}
            {{- end }}
            {{- range $setting, $value := .Values.logins.settings }}
            {{- if regexMatch "-(pass|secret)$" $setting }}
            {{- fail (printf "logins.settings.%s would be in the pods' spec: put it in the Secret of logins.secretName, and set %s-file" $setting $setting) }}
            {{- end }}
            {{- /* A table has a row on each line. Kubernetes reads $(NAME) as a variable, and $$ as $. */}}
            {{- $separator := has $setting (list "ldap-grants" "oauth-scope-aliases" "oauth-resource-servers") | ternary "\n" "," }}
            - {name: WARREN_{{ $setting | upper | replace "-" "_" }}, value: {{ join $separator $value | replace "$" "$$" | quote }}}
            {{- end }}
            {{- with .Values.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            {{- range $name, $port := include "warren.clientPorts" . | fromYaml }}
            - {name: {{ $name }}, containerPort: {{ $port }}}
            {{- end }}
            - {name: metrics, containerPort: 15692}
            - {name: rpc, containerPort: 7672}
            - {name: gossip, containerPort: 8672}
            - {name: gossip-udp, containerPort: 8672, protocol: UDP}
          # It answers while the log is read and while the node is cut off, so no startup probe is needed.
          livenessProbe:
            httpGet: {path: /healthz, port: {{ if $plain }}http{{ else }}metrics{{ end }}}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
            terminationGracePeriodSeconds: 30
          readinessProbe:
            httpGet: {path: /readyz, port: {{ if $plain }}http{{ else }}metrics{{ end }}}
            periodSeconds: 2
            timeoutSeconds: 2
          # Publishers are blocked at 0.6 of the memory limit. A CPU limit would only delay confirms.
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/warren}
            - {name: secrets, mountPath: /etc/warren/secrets, readOnly: true}
            {{- if .Values.tls.secretName }}
            - {name: tls, mountPath: /etc/warren/tls, readOnly: true}
            {{- end }}
            {{- if .Values.logins.secretName }}
            - {name: logins, mountPath: /etc/warren/logins, readOnly: true}
            {{- end }}
            {{- with .Values.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: secrets
          secret:
            secretName: {{ include "warren.secretName" . }}
            defaultMode: 0440
        {{- with .Values.tls.secretName }}
        - name: tls
          secret:
            secretName: {{ quote . }}
            defaultMode: 0440
        {{- end }}
        {{- with .Values.logins.secretName }}
        - name: logins
          secret:
            secretName: {{ quote . }}
            defaultMode: 0440
        {{- end }}
        {{- with .Values.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.storage.size }}
