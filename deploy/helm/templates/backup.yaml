{{- if .Values.backup.enabled }}
{{- $backup := .Values.backup }}
{{- $tls := .Values.tls.secretName }}
{{- $host := $backup.host | default (printf "%s.%s.svc" (include "warren.name" .) .Release.Namespace) }}
{{- if not (or $backup.claimName $backup.upload) }}
{{- fail "a backup needs somewhere to go: set backup.claimName or backup.upload" }}
{{- end }}
{{- range $name, $schedule := $backup.schedules }}
{{- if $schedule }}
{{- $file := printf "/backups/%s.zip" $name }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ include "warren.name" $ }}-backup-{{ $name }}
  labels:
    {{ include "warren.backupLabel" $ }}
spec:
  schedule: {{ quote $schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: {{ int $backup.deadlineSeconds }}
      template:
        metadata:
          labels:
            {{ include "warren.backupLabel" $ }}
        spec:
          restartPolicy: Never
          {{- include "warren.pod" $ | nindent 10 }}
          {{ if $backup.upload }}initContainers{{ else }}containers{{ end }}:
            - name: backup
              {{- include "warren.container" $ | nindent 14 }}
              args: [backup, --force, {{ $file }}]
              env:
                - name: PASSWORD
                  valueFrom:
                    secretKeyRef: {name: {{ include "warren.secretName" $ }}, key: {{ quote $backup.passwordKey }}}
                - name: WARREN_CTL_URL
                  {{- if $tls }}
                  value: "https://{{ urlquery $backup.user }}:$(PASSWORD)@{{ $host }}:15671"
                # Trusting the nodes' own certificate works with any issuer, and needs no ca.crt.
                - {name: SSL_CERT_FILE, value: /etc/warren/tls/tls.crt}
                  {{- else }}
                  value: "http://{{ urlquery $backup.user }}:$(PASSWORD)@{{ $host }}:15672"
                  {{- end }}
              resources: {{- toYaml $backup.resources | nindent 16 }}
              volumeMounts:
                - {name: backups, mountPath: /backups}
                {{- if $tls }}
                - {name: tls, mountPath: /etc/warren/tls, readOnly: true}
                {{- end }}
          {{- with $backup.upload }}
          {{- $upload := mergeOverwrite (include "warren.containerSecurity" $ | fromYaml) (dict "name" "upload") (deepCopy .) }}
          {{- $_ := dict "name" "BACKUP_FILE" "value" $file | prepend (.env | default list) | set $upload "env" }}
          {{- $_ = dict "name" "backups" "mountPath" "/backups" | prepend (.volumeMounts | default list) | set $upload "volumeMounts" }}
          containers: {{- list $upload | toYaml | nindent 12 }}
          {{- end }}
          volumes:
            - name: backups
              {{- if $backup.claimName }}
              persistentVolumeClaim: {claimName: {{ quote $backup.claimName }}}
              {{- else }}
              emptyDir: {}
              {{- end }}
            {{- if $tls }}
            - name: tls
              secret:
                secretName: {{ quote $tls }}
                items: [{key: tls.crt, path: tls.crt}]
            {{- end }}
{{- end }}
{{- end }}
{{- end }}
