{{- if .Values.serviceMonitor.enabled -}}
# It lists unready pods too, whose metrics say what is wrong.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "warren.name" . }}-metrics
  labels:
    {{ include "warren.label" . }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{ include "warren.label" . }}
  ports:
    - {name: metrics, port: 15692, targetPort: metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "warren.name" . }}
  labels:
    {{ include "warren.label" . }}
    {{- with .Values.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{ include "warren.label" . }}
      app.kubernetes.io/component: metrics
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval }}
      # A pod's address changes at each restart, and its name does not.
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_name], targetLabel: instance}
{{- end }}
