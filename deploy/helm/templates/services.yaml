# For clients. It leads only to nodes that are ready.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "warren.name" . }}
  labels:
    {{ include "warren.label" . }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- if ne .Values.service.type "ClusterIP" }}
  type: {{ .Values.service.type }}
  {{- end }}
  selector:
    {{ include "warren.label" . }}
  ports:
    {{- range $name, $port := include "warren.clientPorts" . | fromYaml }}
    - {name: {{ $name }}, port: {{ $port }}, targetPort: {{ $name }}}
    {{- end }}
---
# For the nodes, which must find each other before any can be ready.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "warren.name" . }}-peers
  labels:
    {{ include "warren.label" . }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{ include "warren.label" . }}
  ports:
    - {name: rpc, port: 7672, targetPort: rpc}
    - {name: gossip, port: 8672, targetPort: gossip}
    - {name: gossip-udp, port: 8672, targetPort: gossip-udp, protocol: UDP}
