{{/*
The name of the StatefulSet, and the start of every other. It is also the one label that selects the nodes' pods.
A StatefulSet's selector cannot change, so another label would keep the manifests from being applied to one that exists.
*/}}
{{- define "warren.name" -}}
{{- contains "warren" .Release.Name | ternary .Release.Name (printf "%s-warren" .Release.Name) -}}
{{- end -}}

{{- define "warren.label" -}}
app.kubernetes.io/name: {{ include "warren.name" . }}
{{- end -}}

{{/* Backups' pods have another, or the Services and the disruption budget would take them for nodes. */}}
{{- define "warren.backupLabel" -}}
app.kubernetes.io/name: {{ include "warren.name" . }}-backup
{{- end -}}

{{- define "warren.secretName" -}}
{{- .Values.secretName | default (include "warren.name" .) -}}
{{- end -}}

{{/* Not empty if clients are served without TLS. */}}
{{- define "warren.plain" -}}
{{- if or (not .Values.tls.secretName) .Values.tls.keepPlain }}true{{ end -}}
{{- end -}}

{{/* The ports for MQTT and STOMP, as a map from name to number. A port named web-mqtt is set by WARREN_WEB_MQTT_ADDR. */}}
{{- define "warren.protocolPorts" -}}
{{- $on := .Values.protocols }}
{{- if include "warren.plain" . }}
{{ if $on.mqtt }}mqtt: 1883{{ end }}
{{ if $on.stomp }}stomp: 61613{{ end }}
{{ if $on.webMQTT }}web-mqtt: 15675{{ end }}
{{ if $on.webSTOMP }}web-stomp: 15674{{ end }}
{{- end }}
{{- if .Values.tls.secretName }}
{{ if $on.mqtt }}mqtts: 8883{{ end }}
{{ if $on.stomp }}stomps: 61614{{ end }}
{{ if $on.webMQTT }}web-mqtts: 15676{{ end }}
{{ if $on.webSTOMP }}web-stomps: 15673{{ end }}
{{- end }}
{{- end -}}

{{/* The ports for clients, as a map from name to number. */}}
{{- define "warren.clientPorts" -}}
{{- if include "warren.plain" . }}
amqp: 5672
http: 15672
{{- end }}
{{- if .Values.tls.secretName }}
amqps: 5671
https: 15671
{{- end }}
{{ include "warren.protocolPorts" . }}
{{- end -}}

{{/* What every pod's spec has. With warren.container, it meets the restricted Pod Security Standard. */}}
{{- define "warren.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.tolerations }}
tolerations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{- define "warren.container" -}}
image: {{ printf "%s:%s" .Values.image.repository .Values.image.tag | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{ include "warren.containerSecurity" . }}
{{- end -}}

{{- define "warren.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end -}}
