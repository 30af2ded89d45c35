{{- if .Values.prometheusRule.enabled -}}
{{- $rules := .Files.Get "alerts.yml" | fromYaml -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "warren.name" . }}
  labels:
    {{ include "warren.label" . }}
    {{- with .Values.prometheusRule.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  groups: {{- required "the chart's alerts.yml must be a link to, or a copy of, deploy/monitoring/alerts.yml" $rules.groups | toYaml | nindent 4 }}
{{- end }}
