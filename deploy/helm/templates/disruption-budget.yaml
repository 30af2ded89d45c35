# One, also with five nodes: a queue has three replicas.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "warren.name" . }}
  labels:
    {{ include "warren.label" . }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{ include "warren.label" . }}
