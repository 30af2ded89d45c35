{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "warren.name" . }}
  labels:
    {{ include "warren.label" . }}
spec:
  podSelector:
    matchLabels:
      {{ include "warren.label" . }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              {{ include "warren.label" . }}
      ports:
        - {port: 7672}
        - {port: 8672}
        - {port: 8672, protocol: UDP}
    {{- /* A rule with an empty "from" would let everybody in, so an empty list gets no rule. */}}
    {{- with .Values.networkPolicy.clients }}
    - from: {{- toYaml . | nindent 8 }}
      ports:
        {{- range include "warren.clientPorts" $ | fromYaml }}
        - {port: {{ . }}}
        {{- end }}
    {{- end }}
    {{- with .Values.networkPolicy.monitoring }}
    - from: {{- toYaml . | nindent 8 }}
      ports:
        - {port: 15692}
    {{- end }}
    {{- if .Values.backup.enabled }}
    - from:
        - podSelector:
            matchLabels:
              {{ include "warren.backupLabel" . }}
      ports:
        - {port: {{ if .Values.tls.secretName }}15671{{ else }}15672{{ end }}}
    {{- end }}
{{- end }}
