# Made from deploy/helm by make manifests. Put your own changes in kustomization.yaml.
---
# Source: warren/templates/disruption-budget.yaml
# One, also with five nodes: a queue has three replicas.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: warren
  labels:
    app.kubernetes.io/name: warren
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: warren
